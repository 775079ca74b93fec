package ext4

import "iter"

// suspects are the changed blocks whose owner is not yet known. A block that is
// free in either image is none: if it has an owner, that one's map changed too.
type suspects struct {
	*geometry
	changed spans
	bitmaps map[int64][]byte // by group
	count   int64
}

func findSuspects(a, b *Image, changed spans) (*suspects, error) {
	s := &suspects{geometry: &b.geometry, changed: changed, bitmaps: map[int64][]byte{}}
	var before, after []byte
	for block := range changed.blocks(b.firstBlock, b.blockCount-b.firstBlock) {
		group, at, bit := s.locate(block)
		if s.bitmaps[group] == nil {
			var err error
			if before, err = a.blockBitmap(group); err != nil {
				return nil, err
			}
			if after, err = b.blockBitmap(group); err != nil {
				return nil, err
			}
			s.bitmaps[group] = make([]byte, b.blocksPerGroup/8)
		}
		// A group without a bitmap may still hold tables.
		if (before == nil || before[at]&bit != 0) && (after == nil || after[at]&bit != 0) {
			s.bitmaps[group][at] |= bit
			s.count++
		}
	}
	return s, nil
}

func (s *suspects) locate(block int64) (group, at int64, bit byte) {
	group = s.groupOf(block)
	index := block - s.groupStart(group)
	return group, index / 8, 1 << (index % 8)
}

func (s *suspects) has(block int64) bool {
	if block < s.firstBlock {
		return false
	}
	group, at, bit := s.locate(block)
	return s.bitmaps[group] != nil && s.bitmaps[group][at]&bit != 0
}

// explain clears count blocks from start, and reports whether any was a suspect.
func (s *suspects) explain(start, count int64) bool {
	before := s.count
	for block := range s.changed.blocks(start, count) {
		if s.has(block) {
			group, at, bit := s.locate(block)
			s.bitmaps[group][at] &^= bit
			s.count--
		}
	}
	return s.count < before
}

// all yields the blocks that are still suspects, in order.
func (s *suspects) all() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for block := range s.changed.blocks(0, s.blockCount) {
			if s.count == 0 || s.has(block) && !yield(block) {
				return
			}
		}
	}
}
