package sandbox

import (
	"context"
	"fmt"
	"time"
)

// Pause saves the machine and ends its VMM. Any use resumes it.
func (s *Sandbox) Pause(ctx context.Context) error {
	return s.do(ctx, func(ctx context.Context) error {
		if s.noticeCrash(); s.vm == nil && s.record.State != Paused {
			return s.errStopped()
		}
		return s.pause(ctx, false)
	})
}

func (s *Sandbox) pause(ctx context.Context, resumeAtStart bool) error {
	if s.vm == nil {
		return nil
	}
	if s.awake() {
		s.host.extensions.each(func(e Extension) { e.Pausing(ctx, s, s.vm.client) })
	}
	c := s.begin()
	defer c.close()
	return s.observe("pause", time.Now(), s.saveAndEnd(ctx, c, func(snap snapshot) error {
		c.record.State, c.record.Paused, c.record.ResumeAtStart = Paused, &snap, resumeAtStart
		return nil
	}))
}

// Resume wakes a paused sandbox.
func (s *Sandbox) Resume(ctx context.Context) error { return s.do(ctx, s.wake) }

// Start boots a stopped sandbox, and wakes any other.
func (s *Sandbox) Start(ctx context.Context) error {
	return s.do(ctx, func(ctx context.Context) error {
		if s.record.State == Stopped {
			return s.revive(ctx)
		}
		return s.wake(ctx)
	})
}

// Stop shuts the guest down and keeps its disk. It also ends a guest that has
// hung, or that this host cannot resume.
func (s *Sandbox) Stop(ctx context.Context) error {
	return s.step(ctx, "stop", func(ctx context.Context) error {
		s.noticeCrash()
		if s.record.State == Paused {
			// Its programs get to shut down, and for that they must run.
			if err := s.host.budget.reserve(s, s.record.Shape.Memory); err != nil {
				return err
			}
			s.warnIf(s.resume(ctx), "stopping without a shutdown")
		}
		if s.vm != nil {
			s.withdraw()
			s.warnIf(s.vm.ask(ctx, shutdownTime, s.vm.client.Shutdown), "stopping without a shutdown")
		}
		s.dropMachine()
		s.jobs.LoseAll()
		s.closeDisk()
		err := s.update(func(r *record) { r.State, r.Paused, r.ResumeAtStart = Stopped, nil, false })
		if err != nil {
			return s.fail(err)
		}
		s.setStatus(Ready)
		return nil
	})
}

// close pauses the sandbox for the next daemon.
func (s *Sandbox) close() error {
	ctx := context.Background()
	t := s.commands.take()
	_ = t.lock(ctx)
	defer s.unlock(t)
	s.noticeCrash()
	err := s.pause(ctx, s.jobs.Busy())
	s.retire(errClosing())
	if err != nil {
		return fmt.Errorf("sandbox %s was not saved, and will boot from its disk: %w", s.name, err)
	}
	return nil
}

// retire frees all that the sandbox holds open. Later commands fail with why.
func (s *Sandbox) retire(why error) {
	s.gone = why
	s.dropMachine()
	s.closeDisk()
	s.jobs.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle != nil {
		s.idle.Stop()
	}
}
