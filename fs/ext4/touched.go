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
	if x == nil || y == nil || y.links() == 0 || t.b.isHidden(y.number) {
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
