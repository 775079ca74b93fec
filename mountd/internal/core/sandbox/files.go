package sandbox

import (
	"context"
	"time"

	"harness/cas"
	"harness/fs/ext4"
)

// Disk returns the root of the commit's disk.
func (c *Commit) Disk() cas.Root { return c.snapshot.Trees[DiskTree] }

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

// PeekDisk returns this instant as a commit that no history keeps, and that can be
// read until release is called.
func (s *Sandbox) PeekDisk(ctx context.Context) (commit *Commit, release func(), err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		s.noticeCrash()
		c := s.begin()
		defer c.close()
		return s.save(ctx, c, func(snap snapshot) error {
			commit = &Commit{Parent: s.record.Head, Time: time.Now(), snapshot: snap}
			disk := s.host.Store.OpenTree(commit.Disk())
			release = func() { _ = disk.Close() }
			return nil
		})
	})
	if err != nil && release != nil {
		release()
	}
	s.host.noteGarbage()
	return commit, release, err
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
