package ext4

import (
	"cmp"
	"iter"
	"slices"
	"sort"
)

// A span is the blocks from start up to, but without, end.
type span struct{ start, end int64 }

// spans are sorted, and do not touch.
type spans []span

// changedBlocks returns the blocks of b that may read differently in a. Those
// include whatever either journal replays.
func changedBlocks(a, b *Image, changed []Extent) spans {
	var all, merged spans
	size := b.blockCount * b.blockSize
	for _, e := range changed {
		if e.Length > 0 && e.Offset < size {
			all = append(all, span{e.Offset / b.blockSize, divideUp(e.Offset+min(e.Length, size-max(e.Offset, 0)), b.blockSize)})
		}
	}
	for _, i := range []*Image{a, b} {
		if i.replayed != nil {
			for block := range i.replayed.copies {
				all = append(all, span{block, block + 1})
			}
		}
	}
	slices.SortFunc(all, func(x, y span) int { return cmp.Compare(x.start, y.start) })
	for _, s := range all {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// within yields the parts of s among count blocks from start.
func (s spans) within(start, count int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		at := sort.Search(len(s), func(at int) bool { return s[at].end > start })
		for ; at < len(s) && s[at].start < start+count; at++ {
			if !yield(span{max(s[at].start, start), min(s[at].end, start+count)}) {
				return
			}
		}
	}
}

// blocks yields the blocks of s among count blocks from start.
func (s spans) blocks(start, count int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for part := range s.within(start, count) {
			for block := part.start; block < part.end; block++ {
				if !yield(block) {
					return
				}
			}
		}
	}
}
