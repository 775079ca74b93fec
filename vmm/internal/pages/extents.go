// Package pages tells from outside a VMM which of its pages are its own, and
// does sums with lists of them. Every list is sorted, and no extents overlap.
package pages

import (
	"math/bits"
	"sync"

	"harness/vmm"
)

func end(e vmm.Extent) int64 { return e.Offset + e.Length }

// Extend adds a range that lies after all of extents, merging it if they touch.
func Extend(extents []vmm.Extent, offset, length int64) []vmm.Extent {
	if last := len(extents) - 1; last >= 0 && end(extents[last]) == offset {
		extents[last].Length += length
		return extents
	}
	return append(extents, vmm.Extent{Offset: offset, Length: length})
}

// Without returns what is in all and not in holes.
func Without(all, holes []vmm.Extent) (rest []vmm.Extent) {
	for _, e := range all {
		for at := e.Offset; at < end(e); {
			switch {
			case len(holes) == 0 || holes[0].Offset >= end(e):
				rest, at = Extend(rest, at, end(e)-at), end(e)
			case end(holes[0]) <= at:
				holes = holes[1:]
			case holes[0].Offset > at:
				rest, at = Extend(rest, at, holes[0].Offset-at), holes[0].Offset
			default:
				at = end(holes[0])
			}
		}
	}
	return rest
}

// A Set holds pages of one memory, in a fixed space. It may be used concurrently.
type Set struct {
	size int64

	mu    sync.Mutex
	words []uint64
}

const wordPages = 64

// NewSet returns an empty set for a memory of that many bytes.
func NewSet(size int64) *Set {
	return &Set{size: size, words: make([]uint64, size/vmm.PageSize/wordPages+1)}
}

// Add passes over an extent that is not whole pages of the memory.
func (s *Set) Add(extents ...vmm.Extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range extents {
		if e.Offset < 0 || e.Length < 0 || e.Length > s.size-e.Offset || (e.Offset|e.Length)%vmm.PageSize != 0 {
			continue
		}
		for page, limit := e.Offset/vmm.PageSize, end(e)/vmm.PageSize; page < limit; {
			n := min(limit-page, wordPages-page%wordPages)
			s.words[page/wordPages] |= ^uint64(0) >> (wordPages - n) << (page % wordPages)
			page += n
		}
	}
}

// Extents lists the set.
func (s *Set) Extents() (extents []vmm.Extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, word := range s.words {
		for word != 0 {
			first := bits.TrailingZeros64(word)
			n := bits.TrailingZeros64(^(word >> first))
			extents = Extend(extents, int64(i*wordPages+first)*vmm.PageSize, int64(n)*vmm.PageSize)
			word &= ^uint64(0) << (first + n)
		}
	}
	return extents
}
