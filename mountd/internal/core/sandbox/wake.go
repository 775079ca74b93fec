package sandbox

import (
	"context"
	"errors"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// wake makes sure that the guest is running, as any use of it does.
func (s *Sandbox) wake(ctx context.Context) error {
	s.touch()
	s.noticeCrash()
	if s.state.hasGuest() {
		return nil
	}
	if s.record.State == Stopped {
		return s.errStopped()
	}
	return s.revive(ctx)
}

// revive gives a machine to a sandbox that has none.
func (s *Sandbox) revive(ctx context.Context) error {
	if s.state == failed || s.state == stuck {
		if err := s.breaker.check(time.Now()); err != nil {
			return err
		}
	}
	if err := s.host.budget.reserve(s, s.record.Shape.Memory); err != nil {
		return err
	}
	if s.state.isSaved() {
		return s.observe("resume", time.Now(), s.resume(ctx))
	}
	return s.observe("boot", time.Now(), s.boot(ctx))
}

func (s *Sandbox) resume(ctx context.Context) error {
	snap := *s.record.Paused
	if !snap.HasMemory() {
		return s.boot(ctx)
	}
	backend, err := s.host.Backends.For(ctx, snap.Platform)
	if err != nil {
		return s.fail(fs.Errorf(syscall.ENOTSUP, "this host cannot resume %s: %w; stop and start boot it from its disk", s.Name(), err))
	}
	c := s.begin()
	defer c.close()
	c.pin(snap.Snapshot)
	c.record.State, c.record.Paused, c.record.ResumeAtStart = Running, nil, false
	if err := c.apply(); err != nil {
		return err
	}
	return s.restore(ctx, backend, snap, nil)
}

// restore runs the guest of a snapshot whose disk the record shows. If that
// fails the sandbox is left paused there, so that nothing is lost.
func (s *Sandbox) restore(ctx context.Context, backend vmm.Backend, snap snapshot, stage *machine.Stage) error {
	if s.state != creating {
		if err := s.enter(restoring, nil); err != nil {
			return err
		}
	}
	err := s.tryRestore(ctx, backend, snap, stage)
	if err == nil {
		return nil
	}
	s.dropMachine()
	c := s.begin()
	defer c.close()
	c.record.State, c.record.Paused = Paused, &snap
	parkErr := s.sealDisk(c)
	if parkErr == nil {
		parkErr = c.apply()
	}
	if parkErr == nil {
		s.rebaseDisk()
	}
	return s.fail(errors.Join(err, parkErr))
}

func (s *Sandbox) tryRestore(ctx context.Context, backend vmm.Backend, snap snapshot, stage *machine.Stage) (err error) {
	defer s.awaitStart()()
	if err := s.makeMountable(backend); err != nil {
		return err
	}
	if err := s.openDisk(); err != nil {
		return err
	}
	if s.link == nil {
		if err := s.jobs.Restore(snap.Jobs, snap.Trees); err != nil {
			return err
		}
	}
	s.machine, err = s.host.machines.Restore(ctx, machine.Restoring{Backend: backend, Snapshot: snap.Snapshot, Disk: s.disk, Link: s.link, Stage: stage})
	if err != nil {
		return err
	}
	return s.release(ctx)
}

// boot starts the guest from the disk as it stands.
func (s *Sandbox) boot(ctx context.Context) error {
	if err := s.enter(booting, nil); err != nil {
		return err
	}
	if err := s.tryBoot(ctx); err != nil {
		s.dropMachine()
		return s.fail(err)
	}
	// The commands that wait for the boot do not wait for this.
	go func(m *machine.Machine) { s.warnIf(m.StartServices(s.host.ctx), "a start script failed") }(s.machine)
	s.startService()
	return nil
}

func (s *Sandbox) tryBoot(ctx context.Context) error {
	defer s.awaitStart()()
	if err := s.host.Store.Room(); err != nil {
		return err // its writes would wait until its time was over
	}
	backend, err := s.bootBackend(ctx)
	if err != nil {
		return err
	}
	if err := s.makeMountable(backend); err != nil {
		return err
	}
	if name := backend.Platform().VMM; s.record.State != Running || s.record.Backend != name || s.record.Crash != nil {
		if err := s.update(func(r *record) { r.State, r.Paused, r.Backend = Running, nil, name }); err != nil {
			return err
		}
	}
	if err := errors.Join(s.openDisk(), s.jobs.Restore(nil, nil)); err != nil {
		return err
	}
	if s.machine, err = s.host.machines.Boot(backend, s.record.Shape, s.disk); err != nil {
		return err
	}
	return s.release(ctx)
}

func (s *Sandbox) bootBackend(ctx context.Context) (vmm.Backend, error) {
	if s.record.Pinned {
		return s.host.Backends.Backend(ctx, s.record.Backend)
	}
	return s.host.Backends.Backend(ctx, "")
}

// release lets a connected guest run, and opens it to use.
func (s *Sandbox) release(ctx context.Context) error {
	if s.link == nil {
		s.host.extensions.each(func(e Extension) { e.Connect(ctx, s, s.machine.Guest()) })
	}
	held, err := s.machine.Wake(ctx, s.Name())
	if err != nil {
		return err
	}
	if s.link == nil {
		s.jobs.NameStarter(s.asker.Who)
		s.jobs.Connect(s.machine.Guest(), held)
	}
	s.adopt(s.machine)
	s.setLink(s.machine.Guest())
	s.touch()
	return s.enter(running, nil)
}

// adopt makes m the sandbox's machine, and watches for its end.
func (s *Sandbox) adopt(m *machine.Machine) {
	s.machine = m
	s.attend(m)
	go func() {
		select {
		case <-m.Done():
		case <-m.Guest().Done():
		}
		_ = s.do(context.Background(), func(context.Context) error {
			s.noticeCrash()
			return nil
		})
	}()
}

// noticeCrash cleans up after a machine that has ended by itself. The record
// still says that it runs, so its next use boots it.
func (s *Sandbox) noticeCrash() {
	if s.machine == nil {
		return
	}
	cause := s.machine.Failure()
	if cause == nil {
		return
	}
	s.dropMachine()
	s.noteCrash(cause.Error())
	s.jobs.LoseAll()
	_ = s.fail(fs.Errorf(syscall.EIO, "the machine of %s ended: %w; its next use boots it from its disk, or check out a commit", s.Name(), cause))
}

// dropMachine ends the VMM and the link, if there are any, without saving.
func (s *Sandbox) dropMachine() {
	s.meter.note()
	if s.state.hasGuest() {
		_ = s.enter(halting, nil) // the table allows it from both
	}
	s.mu.Lock()
	s.link = nil
	s.generation++
	s.mu.Unlock()
	s.jobs.Disconnect()
	if s.machine != nil {
		s.machine.End()
		s.machine = nil
	}
}

// startIfOwed goes on with what the last daemon left undone.
func (s *Sandbox) startIfOwed() {
	if s.state == interrupted {
		s.noteCrash(s.host.interruption())
	}
	if s.record.State != Paused {
		s.jobs.LoseAll()
	}
	if s.record.State != Running && !s.record.ResumeAtStart {
		return
	}
	s.doLater(func(ctx context.Context) error {
		err := s.wake(ctx)
		if err != nil && s.state == interrupted {
			return s.fail(err) // it was refused, and is not starting after all
		}
		return err
	}, func(err error) { s.warnIf(err, "starting with the daemon failed") })
}
