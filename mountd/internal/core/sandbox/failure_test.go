package sandbox_test

import (
	"context"
	"syscall"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

// Each sandbox has committed the word "old", and written "new" since. Then a
// command meets a VMM that fails or dies at one of its steps.
func TestAFailingVMMLosesNothingThatWasSaved(t *testing.T) {
	commit := func(w world, s *sandbox.Sandbox) error {
		return errOf(s.Commit(w.t.Context(), sandbox.CommitOptions{}))
	}
	pause := func(w world, s *sandbox.Sandbox) error { return s.Pause(w.t.Context()) }
	resume := func(w world, s *sandbox.Sandbox) error { w.Must(pause(w, s)); return s.Resume(w.t.Context()) }
	checkout := func(w world, s *sandbox.Sandbox) error { return w.checkout(s, "main") }
	boot := func(w world, s *sandbox.Sandbox) error {
		return s.Checkout(w.t.Context(), "main", sandbox.CheckoutOptions{Boot: true})
	}
	fork := func(w world, s *sandbox.Sandbox) error { return w.fork(s, "copy", "") }
	type failure struct {
		name    string
		command func(world, *sandbox.Sandbox) error
		step    inprocess.Step
		dies    bool // the sandbox's VMM does, and the step does not just fail
		stale   bool // the capture asks for a new VMM

		succeeds     bool
		shows        string
		memory, disk string
		undo, undone string // a ref, and the word that checking it out brings back
	}
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		for _, f := range []failure{
			{"commit-capture", commit, inprocess.Capture, false, false, false, "running ready", "new", "new", "main", "old"},
			{"commit-dies", commit, inprocess.Capture, true, false, false, "stopped error", "lost", "new", "main", "old"},
			{"commit-resume", commit, inprocess.Resume, false, false, true, "stopped error", "lost", "new", "main", "new"},
			{"commit-swap", commit, inprocess.Restore, false, true, true, "running ready", "new", "new", "main~", "old"},
			{"commit-swap-dies", commit, inprocess.Restore, true, true, true, "running ready", "new", "new", "main", "new"},
			{"pause-capture", pause, inprocess.Capture, false, false, false, "running ready", "new", "new", "main", "old"},
			{"pause-dies", pause, inprocess.Capture, true, false, false, "stopped error", "lost", "new", "main", "old"},
			{"resume-restore", resume, inprocess.Restore, false, false, false, "paused error", "new", "new", "main", "old"},
			{"checkout-capture", checkout, inprocess.Capture, false, false, false, "running ready", "new", "new", "main", "old"},
			{"checkout-dies", checkout, inprocess.Capture, true, false, false, "stopped error", "lost", "new", "main", "old"},
			{"checkout-restore", checkout, inprocess.Restore, false, false, false, "paused error", "old", "old", "-", "new"},
			{"checkout-boot", boot, inprocess.Boot, false, false, false, "stopped error", "lost", "old", "-", "new"},
			{"fork-capture", fork, inprocess.Capture, false, false, false, "running ready", "new", "new", "main", "old"},
			{"fork-dies", fork, inprocess.Capture, true, false, false, "stopped error", "lost", "new", "main", "old"},
			{"fork-restore", fork, inprocess.Restore, false, false, false, "running ready", "new", "new", "main", "old"},
		} {
			s := w.Create(f.name)
			w.write(s, "old")
			w.commit(s)
			w.write(s, "new")
			w.VMM.SetCaptures(inprocess.Captures{Stale: f.stale})
			machine, trap := w.Machine(s), w.VMM.Hold(f.step)
			done := start(func() error { return f.command(w, s) })
			<-trap.Reached()
			if f.dies {
				machine.Crash()
				trap.Release(nil)
			} else {
				trap.Release(errInjected)
			}
			if err := <-done; f.succeeds != (err == nil) {
				t.Fatalf("%s gave %v", f.name, err)
			}
			w.shows(s, f.shows)
			w.holds(s, f.memory, f.disk)
			w.Must(w.checkout(s, f.undo))
			w.holds(s, f.undone, f.undone)
			w.Must(s.Remove(t.Context()))
			w.hasMachines(0)
			w.fails(errOf(w.Host.Get("copy")), syscall.ENOENT)
		}
	})
}

func TestAFailedCreateLeavesNothing(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		// The first two are steps of the template's.
		for _, step := range []inprocess.Step{inprocess.Boot, inprocess.Capture, inprocess.Restore} {
			w.VMM.Fail(step, errInjected)
			w.fails(w.tryCreate("a", small), errInjected)
			w.hasMachines(0)
		}
		w.fails(errOf(w.Host.Create(sandbox.Order{Name: "a", Shape: coretest.Shape(),
			Provision: func(context.Context, *sandbox.Sandbox) error { return errInjected }})), errInjected)
		w.hasMachines(0)
		w.Restart()
		w.fails(errOf(w.Host.Get("a")), syscall.ENOENT)
		w.Create("a")
	})
}

func TestAJobGoesOnThroughEveryKindOfCapture(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("a")
		for _, captures := range []inprocess.Captures{{}, {LinkLost: true}, {Stale: true}, {Stale: true, LinkLost: true}} {
			w.VMM.SetCaptures(captures)
			var output string
			done := start(func() (err error) {
				output, err = coretest.Exec(t.Context(), s, "echo before; sleep 1; echo after")
				return err
			})
			before := w.Machine(s)
			w.commit(s)
			w.hasMachines(1)
			if swapped := w.Machine(s) != before; swapped != captures.Stale {
				t.Errorf("with %+v, swapped is %v", captures, swapped)
			}
			w.Must(s.Pause(t.Context()))
			w.Must(s.Resume(t.Context()))
			if err := <-done; err != nil || output != "before\nafter\n" {
				t.Errorf("with %+v, the job gave %q, %v", captures, output, err)
			}
		}
	})
}
