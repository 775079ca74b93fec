package sandbox

import (
	"context"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// DiskOnly reports that the commit holds no memory, so that going back to it is a boot.
func (c *Commit) DiskOnly() bool { return !c.snapshot.HasMemory() }

// diskOnly reports that the sandbox's back end cannot run a commit's memory.
func (r *record) diskOnly() bool { return vmm.Platform{VMM: r.Backend}.DiskOnly() }

// shutDownAndSave is saveAndEnd for a container. Its processes can't be saved,
// so they are asked to end, and the disk is saved as they leave it.
func (s *Sandbox) shutDownAndSave(ctx context.Context, c *change, edit func(snapshot) error) error {
	if err := s.host.Store.Room(); err != nil {
		return err
	}
	if err := s.halt(); err != nil {
		return err
	}
	platform := s.machine.Platform()
	unclean := s.machine.Shutdown(ctx)
	s.warnIf(unclean, "saving without a shutdown")
	if c.hurried && unclean == nil {
		if done, err := s.saveMounted(ctx, c, edit); done {
			return err
		}
	}
	s.dropMachine()
	s.jobs.LoseAll()
	err := s.saveAtRest(c, func(snap snapshot) error {
		snap.Platform, snap.Unfrozen = platform, unclean != nil
		return edit(snap)
	})
	if err != nil {
		return s.fail(err)
	}
	return nil
}

// saveMounted saves a container that has shut down as a commit would, and leaves it to
// end in the background: the kernel takes longer over that than over starting another.
// If it is not done, it has changed nothing, and the disk may yet be saved at rest.
func (s *Sandbox) saveMounted(ctx context.Context, c *change, edit func(snapshot) error) (done bool, err error) {
	m := s.machine
	s.jobs.Disconnect()
	s.jobs.LoseAll()
	err = s.saveLive(ctx, c, func(snap snapshot) error {
		done = true
		return edit(snap)
	}, func(to machine.Saving) error { return m.SaveShutDown(ctx, to) })
	switch {
	case !done:
		s.warnIf(err, "saving a disk that is still mounted failed")
		return false, nil
	case err != nil:
		s.dropMachine()
		return true, s.fail(err)
	}
	s.machine = nil
	s.dropMachine()
	s.rebaseDisk()
	return true, nil
}

// checkMemoryFits keeps a commit's memory from choosing, or ending the use of, a
// back end that only a user may choose. A new fork's back end is so far only in the change.
func (c *change) checkMemoryFits(commit *Commit) error {
	s := c.s
	own, _ := vmm.Lookup(c.record.Backend)
	captured := commit.snapshot.Platform.VMM
	switch {
	case own.DiskOnly:
		return fs.Errorf(syscall.ENOTSUP, "%s is a container, and cannot run the memory of commit %s", s.Name(), Short(commit.ID))
	case captured == own.Name:
	case c.record.Pinned && (own.ByName || isByName(captured)) || !s.host.mayPick(captured):
		return fs.Errorf(syscall.ENOTSUP, "%s does not run on %s, which captured the memory of commit %s", s.Name(), captured, Short(commit.ID))
	}
	return nil
}

func isByName(backend string) bool {
	d, _ := vmm.Lookup(backend)
	return d.ByName
}

// mayPick reports whether a sandbox may get that back end without having named it.
func (h *Host) mayPick(backend string) bool {
	return !isByName(backend) || h.DefaultBackend() == backend
}
