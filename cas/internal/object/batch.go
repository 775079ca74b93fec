package object

import "harness/cas/internal/fault"

const (
	batchBytes   = 1 << 20
	batchObjects = 1024
)

// A Batch gathers objects for one append to a pack. It is for one goroutine.
type Batch struct {
	// Streamed says that the objects are too many to be worth caching.
	Streamed bool

	store   *Store
	data    []byte // the chunks
	nodes   []byte
	records []record
	epoch   epoch // from before the first record's location was seen
	moving  bool  // the records are copies made by Compact
	added   bool
	encoder encoder
}

type record struct {
	key    Key
	length uint16
	seen   location // where the object was when the record was made
}

// NewBatch returns an empty batch, to be released.
func (s *Store) NewBatch() *Batch { return s.batches.Get().(*Batch) }

// Release drops what has not been written.
func (b *Batch) Release() {
	*b = Batch{store: b.store, data: b.data[:0], nodes: b.nodes[:0], records: b.records[:0]}
	b.store.batches.Put(b)
}

// Added reports whether the batch has written anything.
func (b *Batch) Added() bool { return b.added }

// Put adds an object unless the store has a sound copy. A node's children must
// be in this batch or written already.
func (b *Batch) Put(id ID, content []byte) error {
	key := id.Key()
	if len(b.records) == 0 {
		b.epoch = b.store.currentEpoch()
	}
	at, err := b.store.locate(key)
	if err != nil || at.exists() && b.store.holds(id.Level, at, content) {
		return err
	}
	start := len(b.data)
	b.data = b.encoder.appendStored(b.data[:start+labelSize], id.Level, content)
	return b.record(key, start, at)
}

// record labels the object that lies in data from start on. Nodes are put
// together, so that a walk over trees reads little of the disk.
func (b *Batch) record(key Key, start int, seen location) error {
	length := len(b.data) - start - labelSize
	putLabel(b.data[start:], key, length)
	b.records = append(b.records, record{key, uint16(length), seen})
	if key.level() > 0 {
		b.data, b.nodes = b.data[:start], append(b.nodes, b.data[start:]...)
	}
	if b.size() < batchBytes && len(b.records) < batchObjects {
		return nil
	}
	return b.Write()
}

func (b *Batch) size() int64 { return int64(len(b.data) + len(b.nodes)) }

// Write appends the gathered objects to a pack, where they are pending.
func (b *Batch) Write() error {
	if len(b.records) == 0 {
		return nil
	}
	s := b.store
	var err error
	if b.moving {
		err = s.guard.Ensure(b.size())
	} else {
		err = s.guard.Admit(s.dir, b.size())
	}
	if err != nil {
		return err
	}
	added := len(b.records)
	err = s.add(b)
	b.data, b.nodes, b.records, b.added = b.data[:0], b.nodes[:0], b.records[:0], true
	if err != nil {
		return err
	}
	return s.keepUp(added)
}

// add appends the records that are still wanted.
func (s *Store) add(b *Batch) error {
	s.addMu.Lock()
	defer s.addMu.Unlock()
	if s.stopped {
		return fault.Closed("store")
	}
	entries, data, err := s.wanted(b)
	if err != nil || len(entries) == 0 {
		return err
	}
	for _, e := range entries {
		s.filter.add(e.key) // while wanted still has these words in the processor's cache
	}
	id, offset, err := s.packs.Append(data, b.Streamed)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range entries {
		e.at.pack, e.at.offset = id, offset+e.at.offset
		if !b.moving && e.growth != weight(e.key, e.at) {
			s.epoch.repairs++
		}
		s.pending[e.key] = e.at
		s.queue = append(s.queue, e)
		s.totals = s.totals.plus(e.growth)
		if !b.Streamed || e.key.level() > 0 {
			s.locations.put(e.key.tag(), e.at)
		}
	}
	return nil
}

// wanted squeezes out the records that another writer has overtaken, and those
// that the batch has twice. The entries' offsets are within data, which has the
// nodes last.
func (s *Store) wanted(b *Batch) (entries []entry, data []byte, err error) {
	entries, data = make([]entry, 0, len(b.records)), b.data[:0]
	taken := make(map[Key]bool, len(b.records))
	for part, rest := range [][]byte{b.data, b.nodes} {
		for _, r := range b.records {
			if isNode := r.key.level() > 0; isNode != (part > 0) {
				continue
			}
			stored := rest[:labelSize+r.length]
			rest = rest[len(stored):]
			now, err := b.relocate(r)
			if err != nil {
				return nil, nil, err
			}
			// A repair goes ahead regardless, since GC may have moved the damage.
			isRepair := r.seen.exists() && !b.moving
			if taken[r.key] || now != r.seen && !isRepair {
				continue
			}
			taken[r.key] = true
			at := location{offset: uint32(len(data) + labelSize), length: r.length}
			entries = append(entries, entry{r.key, at, weight(r.key, at).minus(weight(r.key, now))})
			if part == 0 && len(data)+len(stored)+len(rest) == len(b.data) {
				data = data[:len(data)+len(stored)] // it is in its place
			} else {
				data = append(data, stored...)
			}
		}
	}
	return entries, data, nil
}

// relocate asks the index again only if the answer may have changed. What
// Compact moves is stored already, so only a repair can change its place.
func (b *Batch) relocate(r record) (location, error) {
	s := b.store
	if s.filter.excludes(r.key) {
		return location{}, nil
	}
	s.mu.RLock()
	at, isPending := s.pending[r.key]
	unchanged := s.epoch == b.epoch || b.moving && s.epoch.repairs == b.epoch.repairs
	s.mu.RUnlock()
	switch {
	case isPending:
		return at, nil
	case unchanged:
		return r.seen, nil
	}
	return s.locate(r.key)
}
