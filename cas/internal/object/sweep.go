package object

import (
	"context"

	"harness/cas/internal/index"
)

// Unmarked passes batches of the census's unmarked objects to visit, parents
// first. Marks may be set meanwhile.
func (s *Store) Unmarked(ctx context.Context, census *Census, visit func([]Key) error) error {
	var keys []Key
	err := s.db.View(func(snapshot index.Snapshot) error {
		return scan(ctx, snapshot, func(key Key, _ location) error {
			if marks := census.Marks(key); len(marks) > 0 && marks[0] == 0 {
				keys = append(keys, key)
			}
			if len(keys) < index.BatchSize {
				return nil
			}
			full := keys
			keys = keys[:0]
			return visit(full)
		})
	})
	if err != nil {
		return err
	}
	return visit(keys)
}

// Delete takes objects out of the index and returns their stored bytes. The
// caller keeps writers away from them.
func (s *Store) Delete(keys []Key) (int64, error) {
	if len(keys) == 0 {
		return 0, nil
	}
	var growth Totals
	changes := make([]index.Change, 0, len(keys)+1)
	for _, key := range keys {
		at, err := s.locate(key)
		if err != nil {
			return 0, err
		}
		growth = growth.minus(weight(key, at))
		changes = append(changes, index.Change{Key: key.indexed(), Delete: true})
	}
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	if err := s.writeIndex(changes, growth); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals = s.totals.plus(growth)
	return -growth.Bytes, nil
}
