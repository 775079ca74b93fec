package sandbox

import (
	"context"
	"errors"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

// A Size is the part of a shape that a sandbox can change.
type Size struct {
	CPUs         int
	Memory, Disk int64
}

// SizeOf returns a shape's.
func SizeOf(shape Shape) Size { return Size{shape.CPUs, shape.Memory, shape.Disk} }

// Resized says what a change of size took. It is zero if the machine just went on.
type Resized struct {
	Saved     cas.Hash // the automatic commit of the sandbox as it was
	HasMemory bool     // that commit holds its processes
	Booted    bool     // a stopped sandbox stays stopped
}

// Reshape is Configure for an edit that may change the size too. It makes all of
// the change, or none.
//
// A new size is tried on a copy of the disk, while the sandbox is paused. One
// transaction then saves the old machine and takes the new size. So a failure or
// a crash before that leaves a paused sandbox, which has lost nothing.
func (s *Sandbox) Reshape(ctx context.Context, edit func(*Settings, *Size) error) (resized Resized, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		settings, size := s.record.Settings, SizeOf(s.record.Shape)
		if err := edit(&settings, &size); err != nil {
			return err
		}
		if err := settings.check(); err != nil {
			return err
		}
		shape, err := withSize(s.record.Shape, size)
		if err != nil {
			return err
		}
		defer s.touch()
		take := func(r *record) { r.Settings, r.Shape = settings, shape }
		if SizeOf(shape) == SizeOf(s.record.Shape) {
			return s.update(take)
		}
		began := time.Now()
		resized, err = s.reshape(ctx, shape, take)
		return s.observe("resize", began, err)
	})
	return resized, err
}

// withSize checks only a size that is new, as the old may come from a larger host.
func withSize(old Shape, size Size) (Shape, error) {
	if size == SizeOf(old) {
		return old, nil
	}
	shape := old
	shape.CPUs, shape.Memory, shape.Disk = size.CPUs, size.Memory, size.Disk
	shape, err := shape.Checked()
	if err == nil && shape.Disk < old.Disk {
		err = fs.Errorf(syscall.EINVAL, "the disk has %s, and can only grow; check out a commit from when it was smaller, or copy the files to a new sandbox",
			FormatSize(old.Disk))
	}
	return shape, err
}

func (s *Sandbox) reshape(ctx context.Context, shape Shape, take func(*record)) (Resized, error) {
	s.noticeCrash()
	if err := s.host.budget.reserve(s, shape.Memory); err != nil {
		return Resized{}, err
	}
	wasRunning := s.state.hasGuest()
	if wasRunning && s.machine.CanStretchTo(shape) {
		return Resized{}, s.machine.Stretch(shape, func() error { return s.update(take) })
	}
	backend, err := s.backendToResize(ctx)
	if err == nil && wasRunning {
		err = s.pause(ctx, true)
	}
	if err != nil {
		return Resized{}, err
	}
	saved, err := s.takeShape(ctx, backend, shape, take)
	if err != nil {
		s.console.noteFailure(err)
		err = fs.Errorf(fs.Errno(err), "%s could not take that size, and keeps the one that it had: %w", s.Name(), err)
		if wasRunning {
			err = errors.Join(err, s.revive(ctx))
		}
		return Resized{}, err
	}
	resized := Resized{Saved: saved.ID, HasMemory: !saved.DiskOnly(), Booted: s.record.State != Stopped}
	if !resized.Booted {
		return resized, nil
	}
	s.dropMachine()
	s.jobs.LoseAll()
	if err := s.observe("boot", time.Now(), s.boot(ctx)); err != nil {
		return resized, fs.Errorf(fs.Errno(err), "%s has its new size, and did not boot: %w; checkout - brings it back as it was", s.Name(), err)
	}
	return resized, nil
}

// backendToResize refuses what it can before the machine is touched.
func (s *Sandbox) backendToResize(ctx context.Context) (vmm.Backend, error) {
	if err := s.host.Store.Room(); err != nil {
		return nil, err
	}
	if s.record.diskOnly() {
		if s.state.hasGuest() && s.jobs.Busy() {
			return nil, fs.Errorf(syscall.EBUSY, "that size takes a boot, and the running jobs of %s can't be saved, as it is a container; "+
				"wait for them, or stop it first", s.Name())
		}
	}
	if s.record.mountsDisk() {
		if err := vmm.RoomToMount(s.host.Dir); err != nil {
			return nil, err
		}
	}
	return s.bootBackend(ctx)
}

// takeShape gives a new shape to a sandbox that has no machine, and returns the commit of what it was.
func (s *Sandbox) takeShape(ctx context.Context, backend vmm.Backend, shape Shape, take func(*record)) (saved *Commit, err error) {
	c := s.begin()
	defer c.close()
	err = s.saveAtRest(c, func(snap snapshot) (err error) {
		r, old := &c.record, snap.Trees[DiskTree]
		if r.Disk, err = s.host.machines.Refit(ctx, c.tx, backend, shape, old); err != nil {
			return err
		}
		if backend.Platform().MountsDisk() && r.Disk != old {
			s.host.markMountable(r.Disk)
		}
		if saved, err = c.add(r.Head, "automatic, before resize", snap); err != nil {
			return err
		}
		r.Automatic = append(r.Automatic, saved.ID)
		r.Previous = &position{Machine: saved.ID, Head: r.Head, Branch: r.Branch, Resized: true}
		if r.State == Paused {
			r.State, r.Paused, r.ResumeAtStart = Running, nil, false
		}
		take(r)
		return nil
	})
	return saved, err
}

// BeforeResize returns the commit that "checkout -" goes to, if a resize saved that. Else it is nil.
func (s *Sandbox) BeforeResize() *Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	if previous := s.record.Previous; previous != nil && previous.Resized {
		return s.commits[previous.Machine]
	}
	return nil
}
