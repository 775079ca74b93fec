package sandbox_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/cas"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

// wantRefusal opens a home whose host is closed.
func wantRefusal(t *testing.T, env *coretest.Env, words ...string) {
	t.Helper()
	config := env.Host.Config
	var err error
	config.Store, err = cas.Open(filepath.Join(config.Dir, "store"))
	env.Must(err)
	_, err = sandbox.Open(config)
	env.Must(config.Store.Close())
	for _, word := range words {
		if !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), word) {
			t.Fatalf("opening gives %v, which should have %q", err, word)
		}
	}
}

// repair returns the losses, and the folder that has what was moved aside.
func repair(t *testing.T, env *coretest.Env) (losses, aside string) {
	home, aside := env.Host.Dir, t.TempDir()
	_, err := cas.Repair(t.Context(), filepath.Join(home, "store"), cas.RepairOptions{Review: func(repaired cas.Repaired) ([]string, error) {
		review, err := sandbox.ReviewRepair(home, repaired)
		losses = strings.Join(review.Losses, "\n")
		for _, name := range review.Strays {
			err = errors.Join(err, os.Rename(filepath.Join(home, name), filepath.Join(aside, filepath.Base(name))))
		}
		return review.Unwanted, errors.Join(err, review.MendFolders(home))
	}})
	env.Must(err)
	return losses, aside
}

func TestLostWritesAreRefusedUntilARepair(t *testing.T) {
	for _, pattern := range []string{"sandboxes", "sandboxes/*", "sandboxes/*/disk", "sandboxes/*/disk/*.overlay"} {
		t.Run(pattern, func(t *testing.T) {
			env := coretest.New(t, coretest.Options{})
			box := env.Create("box")
			env.Run(box, "echo stored >/root/note")
			_, err := box.Commit(t.Context(), sandbox.CommitOptions{})
			env.Must(err)
			env.Run(box, "echo synced >/root/note")
			env.Must(box.LiveRoot().Sync(t.Context()))
			paths, _ := filepath.Glob(filepath.Join(env.Host.Dir, pattern))
			path, away := paths[0], filepath.Join(t.TempDir(), "away")

			env.Machine(box).Crash()
			env.RestartAfter(func() {
				env.Must(os.Rename(path, away))
				wantRefusal(t, env, path, "sandbox box", "harness repair")
				env.Must(os.Rename(away, path))
			})
			if got := env.Run(env.Get("box"), "cat /root/note"); got != "synced\n" {
				t.Fatalf("with that put back, the file has %q", got)
			}

			env.Machine(env.Get("box")).Crash()
			env.RestartAfter(func() {
				env.Must(os.RemoveAll(path))
				if losses, _ := repair(t, env); !strings.HasPrefix(losses, "box: "+path) {
					t.Errorf("the repair says %q", losses)
				}
			})
			if got := env.Run(env.Get("box"), "cat /root/note"); got != "stored\n" {
				t.Errorf("after the repair, the file has %q", got)
			}
		})
	}
}

func TestAnOlderStoreCostsNoFolder(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	store, early := filepath.Join(env.Host.Dir, "store"), filepath.Join(t.TempDir(), "store")
	env.Create("box")
	env.RestartAfter(func() { env.Must(exec.Command("cp", "-a", store, early).Run()) })
	env.Run(env.Get("box"), "echo later >/root/note")
	later := env.Create("later")
	env.RestartAfter(func() {
		env.Must(errors.Join(os.RemoveAll(store), os.Rename(early, store)))
		wantRefusal(t, env, "older", "sandbox box", "sandbox later")
		losses, aside := repair(t, env)
		if _, err := os.Stat(filepath.Join(aside, later.ID(), "disk")); err != nil || !strings.Contains(losses, "box: ") || !strings.Contains(losses, "sandbox later: ") {
			t.Errorf("the repair says %q: %v", losses, err)
		}
	})
	env.Run(env.Get("box"), "true")
}

// lastLook copies a sandbox's folder as it is once the store has forgotten it.
type lastLook struct {
	sandbox.NoHooks
	home, copy string
}

func (*lastLook) Name() string { return "look" }

func (l *lastLook) Forget(id string) error {
	return exec.Command("cp", "-a", filepath.Join(l.home, "sandboxes", id), l.copy).Run()
}

func TestTheFolderOfAKilledPurgeIsDeleted(t *testing.T) {
	look := &lastLook{copy: filepath.Join(t.TempDir(), "copy")}
	env := coretest.New(t, coretest.Options{Extensions: func(h *sandbox.Host) []sandbox.Extension {
		look.home = h.Dir
		return []sandbox.Extension{look}
	}})
	box := env.Create("box")
	_, err := box.RemoveWith(t.Context(), sandbox.RemoveOptions{Purge: true})
	env.Must(err)
	env.RestartAfter(func() { env.Must(os.Rename(look.copy, box.Dir())) })
	if _, err := os.Stat(box.Dir()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("its folder is left: %v", err)
	}
}

func TestABackupIsNamedAsWhyMemoryWasLost(t *testing.T) {
	env := coretest.New(t, coretest.Options{})
	env.Create("box")
	env.FromBackup = true
	env.PullPlug()
	if crash := env.Get("box").Info().Crash; crash == nil || !strings.Contains(crash.Cause, "backup") {
		t.Errorf("the crash is %v", crash)
	}
}
