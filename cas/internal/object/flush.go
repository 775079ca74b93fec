package object

import (
	"slices"

	"harness/cas/internal/index"
)

const (
	// Flushing starts by itself at flushPending objects, and writers wait at maxPending.
	flushPending = 8192
	maxPending   = 6 * flushPending

	// A write of so few has more room, so that it need not wait behind a large one.
	fewObjects = 64
)

// A chanLock is a lock that can be waited for in a select.
type chanLock chan struct{}

func (l chanLock) take()    { l <- struct{}{} }
func (l chanLock) release() { <-l }

func (l chanLock) tryTake() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

// Flush makes every object written so far durable, and then applies last
// atomically. For a few thousand objects that takes one sync of a pack and one
// write to the index.
func (s *Store) Flush(last []index.Change) error {
	s.flushLock.take()
	defer s.flushLock.release()
	return s.flush(last)
}

func (s *Store) flush(last []index.Change) error {
	pending, _ := s.backlog()
	if err := s.packs.Sync(); err != nil {
		return err
	}
	for s.synced = pending; s.synced > index.BatchSize; {
		if err := s.enterSome(); err != nil {
			return err
		}
	}
	return s.enter(last)
}

// keepUp has the pending objects flushed beside the writer, for whom other
// writers may be waiting. With too many pending it waits, but only for room.
func (s *Store) keepUp(added int) error {
	limit := maxPending
	if added <= fewObjects {
		limit += flushPending
	}
	for {
		pending, relief := s.backlog()
		if pending < limit {
			if pending >= flushPending && s.flushLock.tryTake() {
				go func() {
					defer s.flushLock.release()
					_ = s.advance() // What fails stays pending, until a Flush or a waiting writer learns why.
				}()
			}
			return nil
		}
		select {
		case <-relief:
		case s.flushLock <- struct{}{}:
			defer s.flushLock.release()
			return s.advance()
		}
	}
}

// advance indexes objects that are durable while it syncs the newer ones: the
// one takes the processor about as long as the other takes the disk.
func (s *Store) advance() error {
	pending, _ := s.backlog()
	fresh := pending - s.synced
	if fresh < flushPending && s.synced < flushPending {
		return nil
	}
	synced := make(chan error, 1)
	go func() { synced <- s.packs.Sync() }()
	err := s.enterSome()
	if err := <-synced; err != nil {
		return err
	}
	s.synced += fresh
	return err
}

func (s *Store) backlog() (pending int, relief <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.queue), s.relief
}

// enter moves the durable objects to the index, in one write with last.
func (s *Store) enter(last []index.Change) error {
	entries := s.oldest(s.synced)
	if len(entries)+len(last) == 0 {
		return nil
	}
	changes, growth := changesOf(entries)
	if err := s.writeIndex(slices.Concat(packsOf(entries), changes, last), growth); err != nil {
		return err
	}
	s.dequeue(entries)
	return nil
}

// enterSome moves some of many durable objects to the index, for less than enter would take.
func (s *Store) enterSome() error {
	entries := s.oldest(min(s.synced, index.LoadSize))
	if len(entries) == 0 {
		return nil
	}
	changes, growth := changesOf(childrenFirst(entries))
	indexed := s.indexed.plus(growth)
	if err := s.db.Load(append(packsOf(entries), changes...), indexed.change()); err != nil {
		return err
	}
	s.setIndexed(indexed)
	s.dequeue(entries)
	return nil
}

// childrenFirst sorts by level, and roughly by hash. The entries of one object
// stay in their order.
func childrenFirst(entries []entry) []entry {
	const positionBits = 24
	order := make([]uint64, len(entries))
	for i, e := range entries {
		order[i] = uint64(e.key.level())<<56 | e.key.prefix()>>32<<positionBits | uint64(i)
	}
	slices.Sort(order)
	sorted := make([]entry, len(entries))
	for i, rank := range order {
		sorted[i] = entries[rank%(1<<positionBits)]
	}
	return sorted
}

func changesOf(entries []entry) (changes []index.Change, growth Totals) {
	changes = make([]index.Change, len(entries))
	for i, e := range entries {
		changes[i] = index.Change{Key: e.key.indexed(), Value: e.at.encode()}
		growth = growth.plus(e.growth)
	}
	return changes, growth
}

// oldest is good until dequeue, since those without flushLock only append.
func (s *Store) oldest(n int) []entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.queue[:n]
}

func (s *Store) dequeue(oldest []entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range oldest {
		if s.pending[e.key] == e.at {
			delete(s.pending, e.key)
		}
	}
	s.queue = slices.Delete(s.queue, 0, len(oldest))
	if len(s.queue) == 0 && cap(s.queue) > flushPending {
		s.queue, s.pending = nil, map[Key]location{} // neither shrinks by itself
	}
	s.synced -= len(oldest)
	s.epoch.flushes++
	close(s.relief)
	s.relief = make(chan struct{})
}
