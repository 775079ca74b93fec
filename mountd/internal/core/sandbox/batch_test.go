package sandbox_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func (w world) forkMany(s *sandbox.Sandbox, options sandbox.ForkOptions, names ...string) ([]*sandbox.Sandbox, error) {
	return s.ForkMany(w.t.Context(), names, options)
}

// hasOnly checks the names, the folders and the list of removed sandboxes.
func (w world) hasOnly(want ...string) {
	w.t.Helper()
	var names []string
	for _, s := range w.Host.List() {
		names = append(names, s.Name())
	}
	folders, err := os.ReadDir(filepath.Join(w.Host.Dir, "sandboxes"))
	w.Must(err)
	if removed := w.Host.ListRemoved(); !slices.Equal(names, want) || len(folders) != len(want) || len(removed) > 0 {
		w.t.Fatalf("there are %q in %d folders, and %d removed; want %q", names, len(folders), len(removed), want)
	}
}

func TestABatchIsForkedFromOneCapture(t *testing.T) {
	for _, staging := range []bool{false, true} {
		inWorld(t, coretest.Options{Staging: staging}, func(t *testing.T, w world) {
			box := w.Create("box")
			w.write(box, "before")
			w.VMM.Fail(inprocess.Capture, nil)
			w.VMM.Fail(inprocess.Capture, errInjected)
			forks, err := w.forkMany(box, sandbox.ForkOptions{}, "a", "b", "c")
			w.Must(err)
			w.fails(errOf(box.Commit(t.Context(), sandbox.CommitOptions{})), errInjected)
			w.write(forks[1], "after")
			w.Restart()
			for name, word := range map[string]string{"a": "before", "b": "after", "c": "before"} {
				fork := w.Get(name)
				w.holds(fork, word, word)
				if fork.Info().Head != w.Get("a").Info().Head || len(fork.Commits()) != 2 {
					t.Errorf("%s has the commits %v", name, fork.Commits())
				}
			}
		})
	}
}

func TestABatchIsRefusedWhole(t *testing.T) {
	for _, limits := range []sandbox.Limits{{Memory: 4 * small}, {Sandboxes: 4}} {
		inWorld(t, coretest.Options{Limits: limits}, func(_ *testing.T, w world) {
			box := w.Create("box")
			w.Create("taken")
			w.fails(errOf(w.forkMany(box, sandbox.ForkOptions{}, "a", "b", "c")), syscall.EDQUOT)
			w.fails(errOf(w.forkMany(box, sandbox.ForkOptions{}, "a", "taken")), syscall.EEXIST)
			w.fails(errOf(w.forkMany(box, sandbox.ForkOptions{}, "a", "no good")), syscall.EINVAL)
			w.fails(errOf(w.forkMany(box, sandbox.ForkOptions{Ref: "missing"}, "a", "b")), syscall.ENOENT)
			w.hasOnly("box", "taken")
			w.Must(errOf(w.forkMany(box, sandbox.ForkOptions{}, "a", "b")))
		})
	}
}

func TestOneFailedStartUndoesABatch(t *testing.T) {
	inWorld(t, withMemory(4*small), func(_ *testing.T, w world) {
		box := w.Create("box")
		slow := w.VMM.Hold(inprocess.Restore)
		done := start(func() error { return errOf(w.forkMany(box, sandbox.ForkOptions{}, "a", "b", "c")) })
		w.hasMachines(3) // one start holds up neither the others nor the source
		w.write(box, "free")
		slow.Release(errInjected)
		w.fails(<-done, errInjected)
		w.hasMachines(1)
		w.hasOnly("box")
		w.Restart()
		w.hasOnly("box")
		w.Must(errOf(w.forkMany(w.Get("box"), sandbox.ForkOptions{}, "a", "b", "c")))
	})
}

func TestAForkPointOutlastsItsForks(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		box, options := w.Create("box"), sandbox.ForkOptions{ForkPoint: new(sandbox.ForkPoint)}
		defer options.ForkPoint.Close()
		w.write(box, "before")
		for range 2 {
			fork, err := box.Fork(t.Context(), "fork", options)
			w.Must(err)
			w.holds(fork, "before", "before")
			w.Must(errOf(fork.RemoveWith(t.Context(), sandbox.RemoveOptions{Purge: true})))
			w.write(box, "after")
			w.commit(box)
			w.Must(errOf(w.Host.GC()))
		}
		w.Must(w.Host.Check())
	})
}

func TestThrowawayForksEndWithTheirDaemon(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		forks, err := w.forkMany(w.Create("box"), sandbox.ForkOptions{Throwaway: true}, "a", "b", "kept")
		w.Must(err)
		w.Must(forks[0].Remove(t.Context()))
		w.Must(forks[2].Retain(t.Context(), func(*sandbox.Settings) {}))
		w.Must(errOf(forks[1].Fork(sandbox.ForGuest(t.Context(), forks[1], 0), "guests", sandbox.ForkOptions{ForkedBy: []string{forks[1].ID()}})))
		w.Must(w.fork(forks[1], "users", ""))
		w.PullPlug()
		w.hasOnly("box", "kept", "users")
	})
}
