// Package object stores chunks and tree nodes by hash: their bytes in packs,
// their locations in the index.
//
// An object is pending from the time it is in a pack until that pack is synced;
// only then does it enter the index, and never before its children. Reads are
// verified, and a write relies on a stored copy only after comparing with it.
package object

import (
	"sync"

	"harness/cas/internal/index"
	"harness/cas/internal/pack"
	"harness/cas/internal/space"
)

// A Store is safe for concurrent use.
type Store struct {
	dir   string
	db    *index.DB
	packs *pack.Set
	guard *space.Guard

	locations locationCache
	filter    filter
	damaged   damageSet
	scratch   sync.Pool // of *scratch
	batches   sync.Pool // of *Batch

	// Locks are taken in this order.
	flushLock chanLock
	indexed   Totals
	synced    int // how many of the queue are durable in their packs

	addMu   sync.Mutex
	stopped bool

	mu      sync.RWMutex
	pending map[Key]location
	queue   []entry // the pending objects, oldest first
	totals  Totals  // with the pending objects
	epoch   epoch
	relief  chan struct{} // closed and replaced when objects leave the queue
}

// An epoch lets a writer tell whether a location that it has seen may be stale.
type epoch struct {
	flushes uint64 // how often objects have left pending
	repairs uint64 // how many damaged objects have been written again
}

type entry struct {
	key    Key
	at     location
	growth Totals
}

// Open returns the objects of an index and its packs, which lie under dir.
func Open(dir string, db *index.DB, packs *pack.Set, guard *space.Guard) (*Store, error) {
	s := &Store{dir: dir, db: db, packs: packs, guard: guard, pending: map[Key]location{},
		flushLock: make(chanLock, 1), relief: make(chan struct{})}
	var err error
	if s.totals, err = s.readTotals(); err != nil {
		return nil, err
	}
	s.setIndexed(s.totals)
	s.scratch.New = func() any { return new(scratch) }
	s.batches.New = func() any { return &Batch{store: s, data: make([]byte, 0, batchBytes+2*ChunkSize)} }
	return s, nil
}

// Stop waits for a flush under way, and refuses all later writes of objects.
func (s *Store) Stop() {
	s.flushLock.take()
	defer s.flushLock.release()
	s.addMu.Lock()
	defer s.addMu.Unlock()
	s.stopped = true
}

// Totals includes the pending objects.
func (s *Store) Totals() Totals {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.totals
}

func (s *Store) currentEpoch() epoch {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.epoch
}

// Has reports whether the object is stored, without reading it.
func (s *Store) Has(id ID) (bool, error) {
	at, err := s.locate(id.Key())
	return at.exists(), err
}

// locate is never stale. An object enters the filter first, and the index before
// it leaves pending, so looking in this order cannot miss it.
func (s *Store) locate(key Key) (location, error) {
	if s.filter.excludes(key) {
		return location{}, nil
	}
	s.mu.RLock()
	at, isPending := s.pending[key]
	s.mu.RUnlock()
	if isPending {
		return at, nil
	}
	var buf [locationSize]byte
	value, _, err := s.db.Get(key.indexed(), buf[:0])
	return decodeLocation(value), err
}
