package sandbox

import (
	"context"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

// unmountTime is how long the host's kernel gets to let go of a container's disk.
const unmountTime = 10 * time.Second

// DiskOnly reports that the commit holds no memory, so that going back to it is a boot.
func (c *Commit) DiskOnly() bool { return !c.snapshot.hasMemory() }

func (v *vm) diskOnly() bool { return v.backend.Platform().DiskOnly() }

func (c *capture) storeDisk(tx *cas.Tx) (snapshot, error) {
	disk, err := c.vm.disk.WriteSealed(tx)
	return snapshot{Format: format, Shape: c.vm.shape, Platform: c.vm.backend.Platform(), Unfrozen: c.unfrozen,
		Trees: map[string]cas.Root{DiskTree: disk}}, err
}

// unmount ends a container while its disk is still served, since unmounting
// writes to that. On a full host disk it would never finish.
func (v *vm) unmount() {
	if v.machine == nil || !v.diskOnly() {
		return
	}
	go v.machine.Kill()
	select {
	case <-v.machine.Done():
	case <-time.After(unmountTime):
	}
}

// shutDownAndSave is saveAndEnd for a container. Its processes can't be saved,
// so they are asked to end, and the disk is saved as they leave it.
func (s *Sandbox) shutDownAndSave(ctx context.Context, c *change, edit func(snapshot) error) error {
	if err := s.host.Store.Room(); err != nil {
		return err
	}
	if err := s.halt(); err != nil {
		return err
	}
	platform := s.vm.backend.Platform()
	unclean := s.vm.ask(ctx, shutdownTime, s.vm.client.Shutdown)
	s.warnIf(unclean, "saving without a shutdown")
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

// checkMemoryFits keeps a checkout from turning a container into a VM.
func (s *Sandbox) checkMemoryFits(commit *Commit) error {
	if s.record.Backend != vmm.Container {
		return nil
	}
	return fs.Errorf(syscall.ENOTSUP, "%s is a container, and cannot run the memory of commit %s; checkout --boot starts it from its disk",
		s.name, Short(commit.ID))
}
