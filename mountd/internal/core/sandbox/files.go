package sandbox

import (
	"context"
	"time"

	"harness/cas"
	"harness/fs/ext4"
	"harness/mountd/internal/core/machine"
)

// Disk returns the root of the commit's disk.
func (c *Commit) Disk() cas.Root { return c.snapshot.Trees[DiskTree] }

// OfDisk returns a commit of no history that has only a disk, for OpenDisk and
// Changes. The caller keeps the disk in the store.
func OfDisk(root cas.Root) *Commit {
	commit := &Commit{}
	commit.snapshot.Trees = map[string]cas.Root{DiskTree: root}
	return commit
}

// OpenDisk reads a commit's files, with no VM. The image holds nothing open,
// and fails once the commit has been dropped and collected.
func (h *Host) OpenDisk(commit *Commit) (*ext4.Image, error) {
	return ext4.Open(unpinnedTree{h.Store, commit.Disk()}, commit.Disk().Size)
}

type unpinnedTree struct {
	store *cas.Store
	root  cas.Root
}

func (t unpinnedTree) ReadAt(p []byte, off int64) (int, error) {
	tree := t.store.OpenTree(t.root)
	defer tree.Close()
	return tree.ReadAt(p, off)
}

// PeekDisk returns this instant's disk as a commit that no history keeps, and
// that can be read until release is called. It wakes no sandbox.
func (s *Sandbox) PeekDisk(ctx context.Context) (commit *Commit, release func(), err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		s.noticeCrash()
		snap, err := s.saveDisk(ctx)
		if err == nil {
			commit, release = &Commit{Parent: s.record.Head, Time: time.Now(), snapshot: snap}, snap.Pin(s.host.Store)
		}
		return err
	})
	return commit, release, err
}

// saveDisk makes the disk as it is now the record's. The memory that was last
// captured is then older than the disk, which does no harm: a crash leads to a boot.
func (s *Sandbox) saveDisk(ctx context.Context) (snapshot, error) {
	snap := snapshot{Snapshot: machine.DiskSnapshot(s.record.Shape, s.record.Disk, s.record.State != Stopped), Sources: s.record.Sources}
	if saved := s.record.Paused; saved != nil {
		snap.Trees[DiskTree], snap.Unfrozen = saved.Trees[DiskTree], saved.Unfrozen
		return snap, nil
	}
	c := s.begin()
	defer c.close()
	var err error
	if s.machine == nil {
		err = s.sealDisk(c)
	} else if err = s.host.Store.Room(); err == nil {
		c.record.FirstOverlay, snap.Unfrozen, err = s.machine.SealDisk(ctx)
	}
	if err != nil {
		return snap, err
	}
	if c.record.Disk, err = machine.WriteDisk(c.tx, s.disk); err != nil {
		return snap, err
	}
	s.noteStored(c.record.Disk)
	if err := c.apply(); err != nil {
		return snap, err
	}
	s.warnIf(s.disk.Rebase(s.record.Disk, s.record.FirstOverlay), "tidying up after saving the disk failed")
	s.host.noteGarbage()
	snap.Trees[DiskTree] = s.record.Disk
	return snap, nil
}

// Changes lists the files that differ between any two commits, at a cost that
// follows what changed. If from is nil, all files are added.
func (h *Host) Changes(ctx context.Context, from, to *Commit) ([]ext4.Change, error) {
	after, err := h.OpenDisk(to)
	if err != nil {
		return nil, err
	}
	if from == nil {
		return ext4.Diff(ctx, nil, after, nil)
	}
	before, err := h.OpenDisk(from)
	if err != nil {
		return nil, err
	}
	var changed []ext4.Extent
	for extent, err := range h.Store.Diff(from.Disk(), to.Disk()) {
		if err != nil {
			return nil, err
		}
		changed = append(changed, ext4.Extent(extent))
	}
	return ext4.Diff(ctx, before, after, changed)
}
