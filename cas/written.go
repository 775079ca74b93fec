package cas

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// A guest's memory holds what it has just written to its disk, so a large
// commit meets most chunks twice. Asking the index the second time would cost
// more than hashing does.
const (
	minRemembered = 16 << 20 / ChunkSize
	maxSlots      = 1 << 20
	maxProbes     = 8

	// In a run of additions, the processor waits for several slots at once.
	notedAtOnce = 128
)

// A chunkSet holds some of the chunks that one WriteTree has stored, or found
// sound, by as much of their hash as the index has. It is read only once its
// tree is pinned, and is no longer added to by then.
type chunkSet struct {
	mu    sync.Mutex
	slots [][16]byte
}

// newChunkSet returns nil for a write that is too small to be worth remembering.
func newChunkSet(chunks uint64) *chunkSet {
	if chunks < minRemembered {
		return nil
	}
	return &chunkSet{slots: make([][16]byte, min(1<<bits.Len64(chunks+chunks/2), maxSlots))}
}

// slot returns where h is or belongs, or nil if that part of the set is full.
func (s *chunkSet) slot(h Hash) *[16]byte {
	first := binary.BigEndian.Uint32(h[:])
	for i := range uint32(maxProbes) {
		slot := &s.slots[(first+i)%uint32(len(s.slots))]
		if *slot == [16]byte(h[:]) || *slot == [16]byte{} {
			return slot
		}
	}
	return nil
}

func (s *chunkSet) add(hashes []Hash) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range hashes {
		if slot := s.slot(h); slot != nil {
			*slot = [16]byte(h[:])
		}
	}
}

func (s *chunkSet) has(h Hash) bool {
	if s == nil {
		return false
	}
	slot := s.slot(h)
	return slot != nil && *slot != [16]byte{}
}
