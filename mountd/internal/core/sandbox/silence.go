package sandbox

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
)

// A guest that is in use is asked now and then whether it is there. An idle one
// is left alone, since every answer costs it time and pages.
const (
	probeInterval = 10 * time.Second
	// The first wait may be spent in a capture. The second is under the command
	// lock, when the guest has no excuse.
	firstProbeTime  = 25 * time.Second
	secondProbeTime = 10 * time.Second
)

// attend follows a machine until it ends: what it prints, and whether it answers.
func (s *Sandbox) attend(v *vm) {
	s.console.follow(v.machine)
	client := v.client
	go func() {
		defer s.console.leave(v.machine)
		for asked := time.Now(); ; {
			select {
			case <-v.machine.Done():
				return
			case <-time.After(probeInterval):
			}
			if s.inUse() || s.jobs.Busy() || s.Info().LastUsed.After(asked) {
				asked = time.Now()
				s.probe(v, client)
			}
		}
	}()
}

// probe returns when the guest has answered or is gone. The machine of a silent
// guest is kept: it may only be busy, and it can still be committed.
func (s *Sandbox) probe(v *vm, client *guest.Client) {
	if v.answers(client, firstProbeTime) {
		return
	}
	silence := fs.Errorf(syscall.ETIMEDOUT, "the guest of %s has stopped answering; console may say why; wait for it, or check out a commit", s.name)
	err := s.do(context.Background(), func(context.Context) error {
		// On a full disk the guest waits for the host.
		if s.vm != v || s.state != running || s.host.Store.Room() != nil || v.answers(client, secondProbeTime) {
			return nil
		}
		s.log.Error("a guest has stopped answering")
		s.Report(silence)
		return cmp.Or(s.enter(silent, silence), silence)
	})
	if !errors.Is(err, silence) {
		return
	}
	for !v.answers(client, time.Hour) {
	}
	_ = s.do(context.Background(), func(context.Context) error {
		s.noticeCrash()
		if !errors.Is(s.why, silence) {
			return nil
		}
		return s.enter(running, nil)
	})
}

// answers is false only if the time ran out. Every init answers a signal, if
// only to say that it has no such job.
func (v *vm) answers(client *guest.Client, limit time.Duration) bool {
	err := v.ask(context.Background(), limit, func(ctx context.Context) error { return client.Signal(ctx, "probe", 0) })
	return !errors.Is(err, syscall.ETIMEDOUT)
}
