package object

import (
	"context"

	"harness/cas/internal/index"
)

// A Candidate is an object that may be deleted.
type Candidate struct {
	Key Key
	at  location
}

// Unmarked passes batches of the census's unmarked objects to visit, parents
// first. Marks may be set meanwhile.
func (s *Store) Unmarked(ctx context.Context, census *Census, visit func([]Candidate) error) error {
	var batch []Candidate
	err := s.db.View(func(snapshot index.Snapshot) error {
		return scan(ctx, snapshot, func(key Key, at location) error {
			if marks := census.Marks(key); len(marks) > 0 && marks[0] == 0 {
				batch = append(batch, Candidate{key, at})
			}
			if len(batch) < index.BatchSize {
				return nil
			}
			full := batch
			batch = batch[:0]
			return visit(full)
		})
	})
	if err != nil {
		return err
	}
	return visit(batch)
}

// Delete takes objects out of the index and returns their stored bytes. The
// caller has kept writers away from them since the census.
func (s *Store) Delete(doomed []Candidate) (int64, error) {
	if len(doomed) == 0 {
		return 0, nil
	}
	var growth Totals
	changes := make([]index.Change, 0, len(doomed)+1)
	for _, c := range doomed {
		growth = growth.minus(weight(c.Key, c.at))
		changes = append(changes, index.Change{Key: c.Key.indexed(), Delete: true})
	}
	s.flushLock.take()
	defer s.flushLock.release()
	if err := s.writeIndex(changes, growth); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals = s.totals.plus(growth)
	return -growth.Bytes, nil
}
