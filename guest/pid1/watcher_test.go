package pid1

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

func watching(t *testing.T, recursive bool, first string) (w *watcher, after func(script string) []string) {
	t.Helper()
	root := t.TempDir()
	run := func(script string) {
		shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
		shell.Dir = root
		if out, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
	}
	run(first)
	w, err := newWatcher(root, recursive, map[string]bool{filepath.Join(root, "mount"): true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.close)
	return w, func(script string) (heard []string) {
		run(script)
		changes, err := w.take()
		if err != nil {
			t.Fatal(err)
		}
		for i, name := range changes.Names {
			heard = append(heard, strings.Fields("- create write remove move attr")[changes.Kinds[i]]+" "+name)
		}
		return heard
	}
}

func TestAWatchTellsOfEachChangeSoFar(t *testing.T) {
	for recursive, steps := range map[bool][][2]string{
		false: {
			{"echo 1 >a; echo 2 >>a", "create a, write a"},
			{"chmod 600 a; mv a b; rm b", "attr a, move a, create b, remove b"},
			{"echo 1 >old/deep/a", ""},
		},
		true: {
			{"echo 1 >old/deep/a", "create old/deep/a, write old/deep/a"},
			{"echo 1 >mount/a", ""},
			{"mv old new", "move old, create new"},
			{"rm -r new/deep", "remove new/deep/a, remove new/deep"},
		},
	} {
		_, after := watching(t, recursive, "mkdir -p old/deep mount")
		for _, step := range steps {
			if got := strings.Join(after(step[0]), ", "); got != step[1] {
				t.Errorf("%s: heard %q, want %q", step[0], got, step[1])
			}
		}
	}
}

func TestAWatchMissesNothingInANewFolder(t *testing.T) {
	w, after := watching(t, true, "")
	w.mu.Lock() // so it is late to see the folders
	err := errors.Join(os.MkdirAll(w.root+"/a/b", 0o700), os.WriteFile(w.root+"/a/b/c", []byte("x"), 0o600))
	w.mu.Unlock()
	if got, want := after(""), []string{"create a", "create a/b", "create a/b/c", "write a/b/c"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("heard %q and %v, want %q", got, err, want)
	}
}

func TestAWatchThatIsNotAskedEndsAndSaysSo(t *testing.T) {
	w, _ := watching(t, false, "")
	w.mu.Lock()
	for i := range maxQueued / 100 {
		w.add(protocol.Created, fmt.Sprintf("%0100d", i))
	}
	w.mu.Unlock()
	for total := 0; ; {
		changes, err := w.take()
		size := len(protocol.Encode(nil, &changes))
		if total += size; size > protocol.MaxReply || total > maxQueued {
			t.Fatalf("an answer has %d bytes, and all have %d", size, total)
		}
		if len(changes.Names) == 0 {
			if !errors.Is(err, unix.EOVERFLOW) || total < maxQueued/2 {
				t.Errorf("got %v after %d bytes", err, total)
			}
			return
		}
	}
}
