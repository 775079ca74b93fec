package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Pause saves the machine and ends its VMM. Any use resumes it.
func (s *Sandbox) Pause(ctx context.Context) error {
	return s.do(ctx, func(ctx context.Context) error {
		s.noticeCrash()
		switch {
		case s.state.hasGuest():
			return s.pause(ctx, false)
		case s.state.isSaved():
			return nil
		}
		return s.errStopped()
	})
}

func (s *Sandbox) pause(ctx context.Context, resumeAtStart bool) error {
	s.host.extensions.each(func(e Extension) { e.Pausing(ctx, s, s.link) })
	c, began := s.begin(), time.Now()
	defer c.close()
	err := s.saveAndEnd(ctx, c, func(snap snapshot) error {
		c.record.State, c.record.Paused, c.record.ResumeAtStart = Paused, &snap, resumeAtStart
		return nil
	})
	if err == nil {
		err = s.enter(paused, nil)
	}
	return s.observe("pause", began, err)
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
		if s.state.isSaved() {
			// Its programs get to shut down, and for that they must run.
			if err := s.host.budget.reserve(s, s.record.Shape.Memory); err != nil {
				return err
			}
			s.warnIf(s.resume(ctx), "stopping without a shutdown")
		}
		if s.state.hasGuest() {
			if err := s.halt(); err != nil {
				return err
			}
			s.warnIf(s.machine.Shutdown(ctx), "stopping without a shutdown")
		}
		s.dropMachine()
		s.jobs.LoseAll()
		s.closeDisk()
		err := s.update(func(r *record) {
			r.State, r.Paused, r.ResumeAtStart, r.Crash = Stopped, nil, false, nil
			r.Overlays = s.lastingOverlays()
		})
		if err != nil {
			return s.fail(err)
		}
		return s.enter(stopped, nil)
	})
}

// close pauses the sandbox for the next daemon.
func (s *Sandbox) close() error {
	ctx := context.Background()
	t := s.commands.take()
	_ = t.lock(ctx)
	defer s.unlock(t)
	if s.state.isFinal() {
		return nil
	}
	s.noticeCrash()
	var unsaved error
	if s.state.hasGuest() && !s.record.Throwaway {
		if err := s.pause(ctx, s.jobs.Busy()); err != nil {
			unsaved = fmt.Errorf("sandbox %s was not saved, and will boot from its disk: %w", s.Name(), err)
			if s.state == running && s.record.mountsDisk() && s.host.Store.Room() == nil {
				// gVisor refuses some machines that work, and their programs can still write what they hold.
				s.warnIf(s.machine.Shutdown(ctx), "ending without a shutdown")
			}
		}
	}
	return errors.Join(unsaved, s.retire(closed, errClosing()))
}

// retire enters a final state, and frees all that the sandbox holds open.
func (s *Sandbox) retire(final state, why error) error {
	s.dropMachine()
	s.closeDisk()
	s.jobs.Close()
	s.mu.Lock()
	s.checkIdleIn(0)
	s.mu.Unlock()
	defer s.watchDeadline()
	return s.enter(final, why)
}
