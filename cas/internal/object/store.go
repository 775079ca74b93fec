// Package object stores chunks and tree nodes by hash: their bytes in packs,
// their locations in the index.
//
// An object is pending from the time it is in a pack until that pack is synced;
// only then does it enter the index, and in the order of writing. Reads are
// verified, and a write relies on a stored copy only after comparing with it.
package object

import (
	"slices"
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
	flushMu sync.Mutex
	indexed Totals

	addMu   sync.Mutex
	stopped bool

	mu      sync.RWMutex
	pending map[Key]location
	queue   []entry // the pending objects, oldest first
	totals  Totals  // with the pending objects
	epoch   epoch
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
	value, _, err := db.Get([]byte(totalsKey), nil)
	if err != nil {
		return nil, err
	}
	totals := decodeTotals(value)
	guard.SetObjects(totals.Chunks)
	s := &Store{dir: dir, db: db, packs: packs, guard: guard, indexed: totals, totals: totals, pending: map[Key]location{}}
	s.scratch.New = func() any { return new(scratch) }
	s.batches.New = func() any { return &Batch{store: s, data: make([]byte, 0, batchBytes+2*ChunkSize)} }
	return s, nil
}

// Stop refuses all later writes of objects.
func (s *Store) Stop() {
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

// Flush makes every object written so far durable, and then applies last
// atomically. For a few thousand objects that takes one sync of a pack and one
// write to the index.
func (s *Store) Flush(last []index.Change) error {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	return s.flush(last)
}

func (s *Store) flush(last []index.Change) error {
	s.mu.RLock()
	queue := slices.Clone(s.queue)
	s.mu.RUnlock()
	if err := s.packs.Sync(); err != nil {
		return err
	}
	for len(queue) > index.BatchSize {
		if err := s.enter(queue[:index.BatchSize], nil); err != nil {
			return err
		}
		queue = queue[index.BatchSize:]
	}
	return s.enter(queue, last)
}

// enter moves the oldest pending objects to the index.
func (s *Store) enter(entries []entry, last []index.Change) error {
	if len(entries)+len(last) == 0 {
		return nil
	}
	changes := make([]index.Change, 0, len(entries)+len(last)+1)
	var growth Totals
	for _, e := range entries {
		changes = append(changes, index.Change{Key: e.key.indexed(), Value: e.at.encode()})
		growth = growth.plus(e.growth)
	}
	if err := s.writeIndex(append(changes, last...), growth); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range entries {
		if s.pending[e.key] == e.at {
			delete(s.pending, e.key)
		}
	}
	s.queue = slices.Delete(s.queue, 0, len(entries))
	s.epoch.flushes++
	return nil
}

// writeIndex keeps the stored totals in step with the entries.
func (s *Store) writeIndex(changes []index.Change, growth Totals) error {
	indexed := s.indexed.plus(growth)
	if err := s.db.Write(append(changes, index.Change{Key: []byte(totalsKey), Value: indexed.encode()})); err != nil {
		return err
	}
	s.indexed = indexed
	s.guard.SetObjects(indexed.Chunks)
	return nil
}
