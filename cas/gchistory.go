package cas

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"harness/cas/internal/index"
)

// sweepHistory deletes the members of deleted repos, and the records of commits
// that nothing leads to.
func (s *Store) sweepHistory(ctx context.Context) error {
	// The long walk happens before commits are held up, and is not repeated.
	live := map[Hash]bool{}
	if _, err := s.markHistory(ctx, live); err != nil {
		return err
	}
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	repos, err := s.markHistory(ctx, live)
	if err != nil {
		return err
	}
	orphans, dead, err := s.deadHistory(repos, live)
	if err != nil {
		return err
	}
	s.recordsMu.Lock()
	defer s.recordsMu.Unlock()
	if err := s.markAncestry(ctx, live, s.pins.heldCommits()); err != nil {
		return err
	}
	changes := orphans
	for _, id := range s.childrenFirst(slices.DeleteFunc(dead, func(id Hash) bool { return live[id] })) {
		changes = append(changes, index.Change{Key: commitKey(id), Delete: true})
	}
	for batch := range slices.Chunk(changes, index.BatchSize) {
		if err := s.db.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) markHistory(ctx context.Context, live map[Hash]bool) (map[repoID]bool, error) {
	repos, err := s.storedRepos()
	if err != nil {
		return nil, err
	}
	ids := map[repoID]bool{}
	for _, repo := range repos {
		ids[repo.id] = true
		if err := s.markAncestry(ctx, live, slices.AppendSeq(repo.Kept, maps.Values(repo.Refs))); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (s *Store) markAncestry(ctx context.Context, live map[Hash]bool, heads []Hash) error {
	for _, id := range heads {
		for !id.IsZero() && !live[id] {
			live[id] = true
			c, err := s.Commit(id)
			// A transaction holds the commits that it has yet to write.
			if err != nil && !errors.Is(err, syscall.ENOENT) {
				return err
			}
			id = c.Parent
		}
	}
	return ctx.Err()
}

func (s *Store) deadHistory(repos map[repoID]bool, live map[Hash]bool) (orphans []index.Change, dead []Hash, err error) {
	err = s.db.View(func(snapshot index.Snapshot) error {
		return errors.Join(
			snapshot.Scan([]byte{memberPrefix}, func(key, _ []byte) error {
				if len(key) > len(repoID{}) && !repos[repoID(key)] {
					orphans = append(orphans, index.Change{Key: append([]byte{memberPrefix}, key...), Delete: true})
				}
				return nil
			}),
			snapshot.Scan([]byte{commitPrefix}, func(id, _ []byte) error {
				if len(id) == hashSize && !live[Hash(id)] {
					dead = append(dead, Hash(id))
				}
				return nil
			}))
	})
	return orphans, dead, err
}

// childrenFirst orders commits so that a crash in the middle of deleting them
// leaves no record without its parent.
func (s *Store) childrenFirst(ids []Hash) []Hash {
	unplaced := make(map[Hash]bool, len(ids))
	for _, id := range ids {
		unplaced[id] = true
	}
	order := make([]Hash, 0, len(ids))
	for _, id := range ids {
		start := len(order)
		for unplaced[id] {
			delete(unplaced, id)
			order = append(order, id)
			c, _ := s.Commit(id) // A damaged record has no parent to wait for it.
			id = c.Parent
		}
		slices.Reverse(order[start:])
	}
	slices.Reverse(order)
	return order
}
