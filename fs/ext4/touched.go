package ext4

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"slices"
)

// sameLayout reports whether every inode has the same place in both images.
func sameLayout(a, b *Image, changed spans) (bool, error) {
	if a.geometry != b.geometry {
		return false, nil
	}
	first, perBlock := b.firstBlock+1, b.blockSize/b.descriptorSize
	for block := range changed.blocks(first, b.descriptorBlocks()) {
		for number := (block - first) * perBlock; number < min((block-first+1)*perBlock, b.groupCount()); number++ {
			before, err := a.group(number)
			if err != nil {
				return false, err
			}
			after, err := b.group(number)
			if err != nil || before.inodeTable != after.inodeTable {
				return false, err
			}
		}
	}
	return true, nil
}

// versions are one inode in each image.
type versions struct{ a, b *inode }

// A tracer traces changed blocks to the inodes that they affect. It is done
// when no suspect is left, which is what lets it ignore the rest of the disk.
type tracer struct {
	a, b     *Image
	budget   *budget
	suspects *suspects
	touched  []versions
}

// touchedInodes returns the inodes, in use in both images, that may differ in
// more than their times and link counts. The images have the same layout.
func touchedInodes(ctx context.Context, a, b *Image, changed spans, budget *budget) ([]versions, error) {
	suspects, err := findSuspects(a, b, changed)
	if err != nil {
		return nil, err
	}
	t := &tracer{a: a, b: b, budget: budget, suspects: suspects}
	for _, number := range []uint32{b.journalInode, b.orphanInode} {
		if number != 0 {
			if err := t.examineInode(ctx, number); err != nil {
				return nil, err
			}
		}
	}
	for number := range t.likelyGroupsFirst() {
		if suspects.count == 0 {
			break
		}
		if err := t.examineGroup(ctx, number); err != nil {
			return nil, err
		}
	}
	if err := t.findOwners(ctx); err != nil {
		return nil, err
	}
	return t.touched, nil
}

// likelyGroupsFirst yields every group, starting with those that would keep
// their tables where something changed.
func (t *tracer) likelyGroupsFirst() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		size, count := t.b.groupsPerFlex, t.b.groupCount()
		likely := map[int64]bool{}
		for number := range t.suspects.bitmaps {
			likely[number/size] = true
		}
		for _, flex := range slices.Sorted(maps.Keys(likely)) {
			for number := flex * size; number < min((flex+1)*size, count); number++ {
				if !yield(number) {
					return
				}
			}
		}
		for number := range count {
			if !likely[number/size] && !yield(number) {
				return
			}
		}
	}
}

// examineGroup explains a group's own blocks, and those of its changed inodes.
func (t *tracer) examineGroup(ctx context.Context, number int64) error {
	g, err := t.b.group(number)
	if err != nil {
		return err
	}
	if t.b.hasSuperblock(number) {
		t.suspects.explain(t.b.groupStart(number), min(1+t.b.descriptorBlocks()+t.b.growthBlocks, t.b.blocksPerGroup))
	}
	t.suspects.explain(g.blockBitmap, 1)
	t.suspects.explain(g.inodeBitmap, 1)
	perBlock := t.b.inodesPerBlock()
	for block := range t.suspects.changed.blocks(g.inodeTable, t.b.tableBlocks()) {
		first := (block - g.inodeTable) * perBlock
		for index := first; index < min(first+perBlock, t.b.inodesPerGroup); index++ {
			if err := t.examineIfChanged(ctx, uint32(number*t.b.inodesPerGroup+index+1)); err != nil {
				return err
			}
		}
	}
	t.suspects.explain(g.inodeTable, t.b.tableBlocks())
	return ctx.Err()
}

func (t *tracer) examineIfChanged(ctx context.Context, number uint32) error {
	before, err := t.a.record(number)
	if err != nil {
		return err
	}
	after, err := t.b.record(number)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	return t.examineInode(ctx, number)
}

// findOwners goes through all inodes for the blocks that changed under an
// unchanged one. It starts in the flex group of the first such block.
func (t *tracer) findOwners(ctx context.Context) error {
	if t.suspects.count == 0 {
		return nil
	}
	first := t.suspects.firstGroup() / t.b.groupsPerFlex * t.b.groupsPerFlex
	for step := int64(0); step < t.b.groupCount() && t.suspects.count > 0; step++ {
		number := (first + step) % t.b.groupCount()
		g, err := t.b.group(number)
		if err != nil {
			return err
		}
		for index := int64(0); index < g.initialisedInodes && t.suspects.count > 0; index++ {
			n, err := t.b.inodeIfUsed(uint32(number*t.b.inodesPerGroup + index + 1))
			if err != nil {
				return err
			}
			owns, err := t.claim(ctx, t.b, n)
			if err != nil {
				return err
			}
			if owns {
				if err := t.touchOwner(n); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *tracer) touchOwner(n *inode) error {
	before, err := t.a.inodeIfUsed(n.number)
	if err != nil {
		return err
	}
	return t.touch(before, n)
}

func (t *tracer) examineInode(ctx context.Context, number uint32) error {
	x, err := t.a.inodeIfUsed(number)
	if err != nil {
		return err
	}
	y, err := t.b.inodeIfUsed(number)
	if err != nil {
		return err
	}
	owned, err := t.claim(ctx, t.a, x)
	if err != nil {
		return err
	}
	owns, err := t.claim(ctx, t.b, y)
	if err != nil {
		return err
	}
	if owned || owns || x != nil && y != nil && !sameRecord(x, y) {
		return t.touch(x, y)
	}
	return nil
}

// touch passes over an inode that came or went, which shows in its folder.
func (t *tracer) touch(x, y *inode) error {
	if x == nil || y == nil || t.b.isHidden(y.number) {
		return nil
	}
	t.touched = append(t.touched, versions{x, y})
	return t.budget.keep(2 * len(y.raw))
}

func sameRecord(x, y *inode) bool {
	return x.mode() == y.mode() && x.uid() == y.uid() && x.gid() == y.gid() && x.size() == y.size() &&
		x.flags() == y.flags() && x.xattrBlock() == y.xattrBlock() && bytes.Equal(x.blockMap(), y.blockMap()) &&
		bytes.Equal(x.raw[x.fieldsEnd():], y.raw[y.fieldsEnd():])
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
