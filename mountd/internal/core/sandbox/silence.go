package sandbox

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/machine"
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
func (s *Sandbox) attend(m *machine.Machine) {
	s.console.follow(m)
	s.meter.follow(m)
	s.endIfRefused(m)
	go func() {
		defer s.console.leave(m)
		defer s.meter.leave(m)
		for asked := time.Now(); ; {
			select {
			case <-m.Done():
				return
			case <-time.After(probeInterval):
			}
			if s.inUse() || s.jobs.Busy() || s.infoByState().LastUsed.After(asked) {
				asked = time.Now()
				s.probe(m)
			}
		}
	}()
}

// probe returns when the guest has answered or is gone. The machine of a silent
// guest is kept: it may only be busy, and it can still be committed.
func (s *Sandbox) probe(m *machine.Machine) {
	if m.Answers(firstProbeTime) {
		return
	}
	silence := fs.Errorf(syscall.ETIMEDOUT, "the guest of %s has stopped answering; console may say why; wait for it, or check out a commit", s.Name())
	err := s.do(context.Background(), func(context.Context) error {
		// On a full disk the guest waits for the host.
		if s.machine != m || s.state != running || s.host.Store.Room() != nil || m.Answers(secondProbeTime) {
			return nil
		}
		s.log.Error("a guest has stopped answering")
		s.Report(silence)
		return cmp.Or(s.enter(silent, silence), silence)
	})
	if !errors.Is(err, silence) {
		return
	}
	for !m.Answers(time.Hour) {
	}
	_ = s.do(context.Background(), func(context.Context) error {
		s.noticeCrash()
		if !errors.Is(s.why, silence) {
			return nil
		}
		return s.enter(running, nil)
	})
}
