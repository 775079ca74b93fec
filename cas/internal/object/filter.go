package object

import (
	"context"
	"encoding/binary"
	"sync/atomic"
)

// 8 MiB: under one lookup in a hundred gets past it in vain at 4 million objects.
const filterWords = 1 << 20

// A filter is a Bloom filter of the keys that have been stored. It spares new
// data the index, whose lookups cost more than hashing does.
type filter struct {
	complete atomic.Bool
	words    [filterWords]atomic.Uint64
}

func (f *filter) position(key Key) (word *atomic.Uint64, mask uint64) {
	for _, b := range key[9:13] {
		mask |= 1 << (b % 64)
	}
	return &f.words[binary.BigEndian.Uint32(key[1:])/(1<<32/filterWords)], mask
}

func (f *filter) add(key Key) {
	word, mask := f.position(key)
	word.Or(mask)
}

func (f *filter) excludes(key Key) bool {
	if !f.complete.Load() {
		return false
	}
	word, mask := f.position(key)
	return word.Load()&mask != mask
}

// LoadFilter makes later writes faster. It takes one scan of the index, and
// may run beside anything.
func (s *Store) LoadFilter(ctx context.Context) {
	err := s.scanNow(ctx, func(key Key, _ location) error {
		s.filter.add(key)
		return nil
	})
	s.filter.complete.Store(err == nil)
}
