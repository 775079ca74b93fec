package ext4

import (
	"bytes"
	"context"
)

// A file may hold any number of blocks that only look like a folder's.
const maxGuesses = 1024

// findOwners looks for the unchanged inodes that own the remaining suspects.
func (t *tracer) findOwners(ctx context.Context) error {
	// The first block of a folder names its owner, in the entry for ".".
	head, tried := make([]byte, entryHeaderSize+1), map[uint32]bool{0: true}
	for block := range t.suspects.all() {
		if err := t.b.read(head, block*t.b.blockSize); err != nil {
			return err
		}
		if len(tried) > maxGuesses {
			break
		}
		if number := le32(head, 0); string(head[6:]) == "\x01\x02." && !tried[number] && int64(number) <= t.b.inodeCount() {
			tried[number] = true
			if err := t.tryOwner(ctx, number); err != nil {
				return err
			}
		}
		if err := t.budget.spend(ctx, 1); err != nil {
			return err
		}
	}
	for block := range t.suspects.all() {
		return t.tryAllInodes(ctx, t.b.groupOf(block)/t.b.groupsPerFlex*t.b.groupsPerFlex)
	}
	return nil
}

// tryAllInodes starts at the group first, and stops when nothing is unexplained.
func (t *tracer) tryAllInodes(ctx context.Context, first int64) error {
	for step := int64(0); step < t.b.groupCount() && t.suspects.count > 0; step++ {
		number := (first + step) % t.b.groupCount()
		g, err := t.b.group(number)
		if err != nil {
			return err
		}
		for index := int64(0); index < g.initialisedInodes && t.suspects.count > 0; index++ {
			if err := t.tryOwner(ctx, uint32(number*t.b.inodesPerGroup+index+1)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tracer) tryOwner(ctx context.Context, number uint32) error {
	if number == resizeInode { // its map is large, and leads only to the groups' own blocks
		return nil
	}
	after, err := t.b.inodeIfUsed(number)
	if err != nil {
		return err
	}
	if owns, err := t.claim(ctx, t.b, after); !owns {
		return err
	}
	before, err := t.a.inodeIfUsed(number)
	if err != nil {
		return err
	}
	return t.touch(before, after)
}

// claim explains the blocks of an inode, which may be nil, and reports whether
// any was a suspect.
func (t *tracer) claim(ctx context.Context, i *Image, n *inode) (bool, error) {
	if err := t.budget.spend(ctx, 1); err != nil || n == nil {
		return false, err
	}
	owns, err := t.claimXattrs(i, n.xattrBlock())
	if err != nil || !n.hasBlocks() {
		return owns, err
	}
	// Blocks may be allocated past the end of the file.
	for block := int64(0); block < maxFileBlocks && t.suspects.count > 0; {
		r, err := i.runAt(n, block)
		if err != nil {
			return false, err
		}
		steps := int64(1)
		if r.start != 0 {
			owns = t.suspects.explain(r.start, r.count) || owns
			steps = r.count
		}
		for _, via := range r.via {
			owns = via != 0 && t.suspects.explain(via, 1) || owns
		}
		if err := t.budget.spend(ctx, steps); err != nil {
			return false, err
		}
		block += r.count
	}
	return owns, nil
}

// claimXattrs allows for blocks of attributes being shared. One whose entries
// changed stays a suspect while it may have other owners.
func (t *tracer) claimXattrs(i *Image, block int64) (bool, error) {
	if block == 0 || !t.suspects.has(block) {
		return false, nil
	}
	before, err := t.a.block(block)
	if err != nil {
		return false, err
	}
	after, err := t.b.block(block)
	if err != nil {
		return false, err
	}
	owners := le32(after, 4)
	if i == t.a {
		owners = le32(before, 4)
	}
	if owners == 1 || bytes.Equal(before[xattrBlockHeaderSize:], after[xattrBlockHeaderSize:]) {
		t.suspects.explain(block, 1)
	}
	return true, nil
}
