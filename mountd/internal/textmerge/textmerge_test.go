package textmerge

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	for _, c := range []struct {
		name, base, ours, theirs, want string
		clean                          bool
	}{
		{"apart", "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n", true},
		{"alike", "a\n", "b\n", "b\n", "b\n", true},
		{"emptied", "a\n", "a\n", "", "", true},
		{"CRLF, Latin-1 and no last newline", "a\r\nb\r\nc", "\xe9\r\nb\r\nc", "a\r\nb\r\nC", "\xe9\r\nb\r\nC", true},
		{"markers of the user's own", "a\n=======\nc\n", "A\n=======\nc\n", "a\n=======\nC\n", "A\n=======\nC\n", true},
		{"overlap", "a\n", "b\n", "c\n", "", false},
		{"both added", "", "b\n", "c\n", "", false},
		{"256 overlaps", strings.Repeat("a\n1\n2\n3\n4\n", 256), strings.Repeat("b\n1\n2\n3\n4\n", 256), strings.Repeat("c\n1\n2\n3\n4\n", 256), "", false},
		{"binary", "a\n\x00\nc\n", "A\n\x00\nc\n", "a\n\x00\nC\n", "", false},
		{"oversized", "a\n", "a\n", strings.Repeat("a", MaxSize+1), "", false},
	} {
		merged, clean, err := Merge(t.Context(), []byte(c.base), []byte(c.ours), []byte(c.theirs))
		if err != nil || clean != c.clean || string(merged) != c.want {
			t.Errorf("%s: got %.80q, %v, %v; want %q, %v", c.name, merged, clean, err, c.want, c.clean)
		}
	}
}

func TestTheUsersConfigurationIsNotRead(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[broken"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	if _, clean, err := Merge(t.Context(), nil, nil, []byte("a\n")); err != nil || !clean {
		t.Errorf("got %v, %v", clean, err)
	}
}

func TestAFailureIsNoConflict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Merge(ctx, nil, nil, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("canceled: %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if _, _, err := Merge(t.Context(), nil, nil, nil); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("without git: %v", err)
	}
}
