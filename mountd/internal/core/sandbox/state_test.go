package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

// hang returns once the host has found that a guest in use does not answer.
func (w world) hang(s *sandbox.Sandbox) {
	w.t.Helper()
	w.Machine(s).SetHung(true)
	_ = s.RunUnlisted(w.t.Context(), []string{"true"}, 50*time.Second)
	w.shows(s, "running error")
}

// Each command is tried in each state in which a sandbox can rest.
func TestCommandsInEveryState(t *testing.T) {
	type order func(world, *sandbox.Sandbox) error
	pause := func(w world, s *sandbox.Sandbox) error { return s.Pause(w.t.Context()) }
	resume := func(w world, s *sandbox.Sandbox) error { return s.Resume(w.t.Context()) }
	stop := func(w world, s *sandbox.Sandbox) error { return s.Stop(w.t.Context()) }
	states := []order{
		func(world, *sandbox.Sandbox) error { return nil },
		func(w world, s *sandbox.Sandbox) error { w.hang(s); return nil },
		pause,
		func(w world, s *sandbox.Sandbox) error {
			w.VMM.Fail(inprocess.Restore, errInjected)
			w.fails(errors.Join(pause(w, s), resume(w, s)), errInjected)
			return nil
		},
		stop,
		func(w world, s *sandbox.Sandbox) error { w.Machine(s).Crash(); return nil },
	}
	// Each word is what the sandbox shows afterwards. After a "!" the command is refused.
	shown := map[string]string{"running": "running ready", "silent": "running error", "paused": "paused ready",
		"stuck": "paused error", "stopped": "stopped ready", "failed": "stopped error"}
	const before = "running silent  paused  stuck   stopped  failed"
	for name, command := range map[string]struct {
		after string
		run   order
	}{
		"pause":  {"paused  paused  paused  stuck   !stopped !failed", pause},
		"resume": {"running silent  running running !stopped running", resume},
		"stop":   {"stopped stopped stopped stopped stopped  stopped", stop},
		"start":  {"running silent  running running running  running", func(w world, s *sandbox.Sandbox) error { return s.Start(w.t.Context()) }},
		"exec": {"running !silent running running !stopped running", func(w world, s *sandbox.Sandbox) error {
			return errOf(coretest.Exec(w.t.Context(), s, "true"))
		}},
		"commit": {"running silent  running running stopped  running", func(w world, s *sandbox.Sandbox) error {
			return errOf(s.Commit(w.t.Context(), sandbox.CommitOptions{}))
		}},
		"checkout": {"running running running running running  running", func(w world, s *sandbox.Sandbox) error { return w.checkout(s, "main") }},
		"checkout -f --boot": {"running running running running running  running", func(w world, s *sandbox.Sandbox) error {
			return s.Checkout(w.t.Context(), "main", sandbox.CheckoutOptions{Force: true, Boot: true})
		}},
		"fork and remove": {"running silent  paused  stuck   stopped  failed", func(w world, s *sandbox.Sandbox) error {
			w.Must(w.fork(s, "copy", ""))
			w.shows(w.Get("copy"), "running ready")
			return w.Get("copy").Remove(w.t.Context())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
				for i, from := range strings.Fields(before) {
					s := w.Create(from)
					w.Must(states[i](w, s))
					w.shows(s, shown[from])
					to, refused := strings.CutPrefix(strings.Fields(command.after)[i], "!")
					if err := command.run(w, s); refused != (err != nil) {
						t.Fatalf("when %s, got %v", from, err)
					}
					w.shows(s, shown[to])
					w.hasMachines(strings.Count(shown[to], "running"))
					w.Must(s.Remove(t.Context()))
					w.fails(s.Start(t.Context()), syscall.ENOENT)
				}
			})
		})
	}
}

func TestASandboxIsStartingUntilItIsMade(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		trap, provisioned := w.VMM.Hold(inprocess.Restore), make(chan error)
		created := start(func() error {
			return errOf(w.Host.Create(sandbox.Order{Name: "a", Shape: coretest.Shape(),
				Provision: func(_ context.Context, s *sandbox.Sandbox) error { w.write(s, "set-up"); return <-provisioned }}))
		})
		s := w.Get("a")
		w.shows(s, "running starting")
		trap.Release(nil)
		w.shows(s, "running starting")
		close(provisioned)
		w.Must(<-created)
		w.shows(s, "running ready")
		w.Must(w.checkout(s, "main"))
		w.holds(s, "set-up", "set-up")
	})
}

func TestASandboxThatWasNotMadeStaysToSayWhy(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		for _, name := range []string{"a", "b"} {
			w.VMM.Fail(inprocess.Boot, errInjected)
			w.Must(w.Host.CreateLater(name))
			w.shows(w.Get(name), "stopped error")
		}
		w.fails(w.Get("a").Start(t.Context()), errInjected)
		w.Must(w.Get("a").Remove(t.Context()))
		w.Restart()
		if left := w.Host.List(); len(left) > 0 {
			t.Errorf("%s has outlasted its daemon", left[0].Name())
		}
	})
}

func TestASilentGuestIsReadyOnceItAnswers(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("a")
		w.write(s, "kept")
		w.hang(s)
		w.Machine(s).SetHung(false)
		w.shows(s, "running ready")
		w.holds(s, "kept", "kept")
	})
}

func TestUseStopsBootingAMachineThatKeepsFailing(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("a")
		for range 3 {
			w.Run(s, "true")
			w.Machine(s).Crash()
			synctest.Wait()
		}
		w.fails(s.Resume(t.Context()), syscall.EAGAIN)
		retry, _ := errors.AsType[sandbox.RetryError](s.CheckRunnable())
		time.Sleep(retry.After)
		w.Run(s, "true")
	})
}

func TestAnIdleSandboxPauses(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("a")
		w.write(s, "kept")
		w.Must(s.Set(t.Context(), func(settings *sandbox.Settings) { settings.Idle = 2 * time.Second }))
		busy := start(func() error { return errOf(coretest.Exec(t.Context(), s, "sleep 5")) })
		w.Must(<-busy)
		time.Sleep(time.Second)
		w.shows(s, "running ready")
		time.Sleep(2 * time.Second)
		w.shows(s, "paused ready")
		w.holds(s, "kept", "kept")
	})
}

func TestTheNextDaemonGoesOn(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		for _, name := range []string{"idle", "busy", "stopped"} {
			w.write(w.Create(name), name)
		}
		w.Must(w.Get("stopped").Stop(t.Context()))
		old := w.Get("busy")
		time.Sleep(time.Second) // jobs are listed by age, and this clock stands still
		start(func() error { return errOf(coretest.Exec(t.Context(), old, "echo before; sleep 2; echo after")) })

		w.Restart()
		w.fails(old.Resume(t.Context()), syscall.ESHUTDOWN)
		w.shows(w.Get("idle"), "paused ready")
		w.shows(w.Get("busy"), "running ready")
		w.shows(w.Get("stopped"), "stopped ready")
		w.holds(w.Get("idle"), "idle", "idle")
		j := w.Get("busy").Jobs().List()[1]
		output, err := coretest.Await(t.Context(), j)
		if got := fmt.Sprint(output, err); got != "before\nafter\n<nil>" {
			t.Errorf("the job gave %q", got)
		}
	})
}

func TestAfterADaemonDiesItsSandboxesBootWithinTheLimit(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		w.write(w.Create("a"), "a")
		w.write(w.Create("b"), "b")
		w.Limits.Memory = small
		w.PullPlug()
		w.hasMachines(1)
		first, second := w.Get("a"), w.Get("b")
		if first.Info().State != sandbox.Running {
			first, second = second, first
		}
		w.shows(second, "stopped error")
		w.fails(second.Info().Failure, syscall.EDQUOT)
		w.holds(first, "lost", first.Name())
		w.Must(first.Stop(t.Context()))
		w.holds(second, "lost", second.Name())
	})
}
