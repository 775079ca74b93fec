package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func TestCommandsTakeEffectInTheOrderThatTheyCame(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s, trap := w.Create("a"), w.VMM.Hold(inprocess.Capture)
		impatient, giveUp := context.WithCancel(t.Context())
		var results []<-chan error
		for i, ctx := range []context.Context{impatient, t.Context(), impatient, t.Context()} {
			results = append(results, start(func() error { return errOf(s.Commit(ctx, sandbox.CommitOptions{Message: fmt.Sprint(i)})) }))
		}
		w.shows(s, "running ready") // asking does not wait
		giveUp()
		w.fails(<-results[2], context.Canceled)
		trap.Release(nil)
		w.Must(errors.Join(<-results[0], <-results[1], <-results[3])) // the first had begun, so it finishes

		log, err := s.Log(s.Info().Head)
		w.Must(err)
		var messages []string
		for _, commit := range log {
			messages = append(messages, commit.Message)
		}
		if want := []string{"3", "1", "0", "create a"}; !slices.Equal(messages, want) {
			t.Errorf("the log has %q, want %q", messages, want)
		}
	})
}

func TestBacklogWorkNeverWaitsForItself(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		a, b := w.Create("a"), w.Create("b")
		backlogs := []*sandbox.Backlog{&w.Host.Backlog, &a.Backlog, &b.Backlog}
		allBegun := make(chan struct{})
		var results []<-chan struct{}
		for _, own := range backlogs {
			results = append(results, own.AddCommand(func(ctx context.Context) {
				<-allBegun
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				for _, other := range backlogs {
					_ = other.Wait(ctx)
				}
				for _, s := range []*sandbox.Sandbox{a, b} {
					if _, release, err := s.Files(ctx); err == nil {
						release()
					}
				}
				if ctx.Err() != nil {
					t.Error("work in a backlog waited for work that was waiting for it")
				}
			}))
		}
		close(allBegun)
		for _, done := range results {
			<-done
		}

		removed := make(chan error, 1)
		a.Backlog.AddCommand(func(ctx context.Context) { removed <- a.Remove(ctx) })
		select {
		case err := <-removed:
			w.Must(err)
		case <-time.After(time.Second):
			panic("a removal waits for the work that asked for it") // closing the host would hang
		}
	})
}

func TestRemoveTakesOnlyTheSandboxThatItWasAskedOf(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		ctx, old := t.Context(), w.Create("a")
		trap := w.VMM.Hold(inprocess.Capture)
		committed := start(func() error { return errOf(old.Commit(ctx, sandbox.CommitOptions{})) })
		removed := start(func() error { return old.Remove(ctx) })
		late := start(func() error { return old.Pause(ctx) })

		heir := w.Create("a")
		w.write(heir, "heir")
		w.fails(old.Remove(ctx), syscall.ENOENT)
		trap.Release(nil)
		w.Must(errors.Join(<-committed, <-removed))
		w.fails(<-late, syscall.ENOENT)
		w.fails(old.Remove(ctx), syscall.ENOENT)

		w.hasMachines(1)
		w.Restart()
		w.holds(w.Get("a"), "heir", "heir")
	})
}

func TestAFailedCreateLeavesTheNextHolderOfItsName(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		trap := w.VMM.Hold(inprocess.Restore)
		created := start(func() error { return w.tryCreate("a", small) })
		<-trap.Reached()
		removed, err := w.Get("a").RemoveLater(t.Context(), sandbox.RemoveOptions{})
		w.Must(err)
		heir := w.Create("a")
		trap.Release(errInjected)
		w.fails(<-created, errInjected)
		w.Must((<-removed).Err)
		if w.Get("a") != heir {
			t.Error("the name has changed hands")
		}
	})
}
