package sandbox_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func TestAMachineIsAdmittedAtTheSizeOfItsCommit(t *testing.T) {
	inWorld(t, withMemory(4*small), func(t *testing.T, w world) {
		w.Must(w.tryCreate("big", 2*small))
		big, little := w.Get("big"), w.Create("little")
		w.fails(w.fork(little, "copy", "big@main"), syscall.EDQUOT)
		w.Must(w.fork(big, "copy", "little@main"))

		w.write(little, "kept")
		w.fails(w.checkout(little, "big@main"), syscall.EDQUOT)
		w.holds(little, "kept", "kept")
		w.Must(w.checkout(big, "little@main"))
		w.Must(w.checkout(little, "big@main"))
	})
}

func TestAForkIsAdmittedAtTheSizeThatItsSourceHasByThen(t *testing.T) {
	inWorld(t, withMemory(3*small), func(t *testing.T, w world) {
		w.Must(w.tryCreate("big", 2*small))
		w.Must(w.Get("big").Pause(t.Context()))
		s := w.Create("a")
		trap := w.VMM.Hold(inprocess.Capture)
		start(func() error { return errOf(s.Commit(t.Context(), sandbox.CommitOptions{})) })
		grown := start(func() error { return w.checkout(s, "big@main") })
		forked := start(func() error { return w.fork(s, "copy", "") })
		trap.Release(nil)
		w.Must(<-grown)
		w.fails(<-forked, syscall.EDQUOT)
		w.Create("last")
	})
}

// Each way to start a machine is held halfway, while each other way is tried.
func TestAMachineThatIsStartingHasItsMemory(t *testing.T) {
	inWorld(t, withMemory(2*small), func(t *testing.T, w world) {
		ctx, source := t.Context(), w.Create("source")
		idle := func(name string, end func(*sandbox.Sandbox, context.Context) error) *sandbox.Sandbox {
			s := w.Create(name)
			w.Must(end(s, ctx))
			return s
		}
		type way struct {
			name  string
			step  inprocess.Step
			begin func() error
			undo  func() error
		}
		ways := func(side string) []way {
			paused, stopped := idle("paused"+side, (*sandbox.Sandbox).Pause), idle("stopped"+side, (*sandbox.Sandbox).Stop)
			pause, stop := func() error { return paused.Pause(ctx) }, func() error { return stopped.Stop(ctx) }
			remove := func() error { return w.Get("new" + side).Remove(ctx) }
			return []way{
				{"resume", inprocess.Restore, func() error { return paused.Resume(ctx) }, pause},
				{"use", inprocess.Restore, func() error { return paused.RunUnlisted(ctx, []string{"true"}, time.Minute) }, pause},
				{"start", inprocess.Boot, func() error { return stopped.Start(ctx) }, stop},
				{"checkout", inprocess.Restore, func() error { return w.checkout(stopped, "main") }, stop},
				{"create", inprocess.Restore, func() error { return w.tryCreate("new"+side, small) }, remove},
				{"fork", inprocess.Restore, func() error { return w.fork(source, "new"+side, "") }, remove},
				{"stop", inprocess.Restore, func() error { return paused.Stop(ctx) }, func() error { return nil }},
			}
		}
		firsts, seconds := ways("1"), ways("2")
		for _, first := range firsts {
			trap := w.VMM.Hold(first.step)
			begun := start(first.begin)
			<-trap.Reached()
			for _, second := range seconds {
				if err := second.begin(); !errors.Is(err, syscall.EDQUOT) {
					t.Errorf("%s during %s gave %v", second.name, first.name, err)
				}
			}
			trap.Release(nil)
			w.Must(<-begun)
			w.Must(first.undo())
		}
		w.shows(w.Get("paused2"), "paused ready")
		w.shows(w.Get("stopped2"), "stopped ready")
	})
}

func TestMemoryComesBackHoweverAMachineEnds(t *testing.T) {
	inWorld(t, withMemory(small), func(t *testing.T, w world) {
		ctx, s := t.Context(), w.Create("a")
		fits := func() {
			t.Helper()
			w.hasMachines(0)
			w.Must(w.Create("b").Remove(ctx))
		}
		w.Machine(s).Crash()
		fits()
		w.VMM.Fail(inprocess.Boot, errInjected)
		w.fails(s.Start(ctx), errInjected)
		fits()
		w.VMM.Fail(inprocess.Restore, errInjected)
		w.fails(w.checkout(s, "main"), errInjected)
		fits()
		w.VMM.Fail(inprocess.Restore, errInjected)
		w.fails(w.tryCreate("c", small), errInjected)
		fits()
		w.fails(w.tryCreate("a", small), syscall.EEXIST)
		w.fails(w.fork(s, "c", "nowhere"), syscall.ENOENT)
		fits()
	})
}

func TestACreateWaitsForTheMemoryOfARemoval(t *testing.T) {
	inWorld(t, withMemory(small), func(t *testing.T, w world) {
		s, busy := w.Create("a"), make(chan struct{})
		s.Backlog.AddCommand(func(context.Context) { <-busy })
		w.Must(errOf(s.RemoveLater(t.Context(), sandbox.RemoveOptions{})))
		w.fails(w.tryCreate("b", small), syscall.EDQUOT) // the wait has an end

		created := start(func() error { return w.tryCreate("b", small) })
		close(busy)
		w.Must(<-created)
		if peak := w.VMM.PeakMemory(); peak != coretest.Shape().Memory {
			t.Errorf("machines had %d bytes at once", peak)
		}
	})
}
