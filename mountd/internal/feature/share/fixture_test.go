package share

import (
	"errors"
	iofs "io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, what string, err error, kind syscall.Errno) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %q", what, err, kind)
	}
}

// A listing maps paths to "/" for a folder, "-> target" for a link, or a file's content.
type listing map[string]string

// set makes a file or a link.
func set(t *testing.T, dir, name, value string) {
	t.Helper()
	name = filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	if target, isLink := strings.CutPrefix(value, "-> "); isLink {
		check(t, os.Symlink(target, name))
	} else {
		check(t, os.WriteFile(name, []byte(value), 0o644))
	}
}

func list(t *testing.T, dir string) listing {
	t.Helper()
	all, files := listing{}, os.DirFS(dir)
	check(t, iofs.WalkDir(files, ".", func(name string, entry iofs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		all[name] = "/"
		if target, err := iofs.ReadLink(files, name); err == nil {
			all[name] = "-> " + target
		} else if !entry.IsDir() {
			text, err := iofs.ReadFile(files, name)
			all[name] = string(text)
			return err
		}
		return nil
	}))
	return all
}

func wantListing(t *testing.T, dir string, want listing) {
	t.Helper()
	if got := list(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q, want\n%q", dir, got, want)
	}
}
