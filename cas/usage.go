package cas

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"harness/cas/internal/object"
)

// An Owner is whom stored bytes are counted for. What owners of several ranks
// hold counts for the lowest rank alone. What several of that rank hold counts
// for the Owner of that rank that has no name.
type Owner struct {
	Rank int
	Name string
}

// Usage says whose the stored bytes are. Open trees, views and transactions
// count for nothing here, though GC spares what they hold.
type Usage struct {
	Owned   map[Owner]int64
	Garbage int64 // the bytes that no repo holds
}

// An Epoch differs from an earlier one if Usage could.
type Epoch struct {
	changes uint64
	stats   Stats
}

// Epoch takes constant time.
func (s *Store) Epoch() Epoch { return Epoch{s.changes.Load(), s.Stats()} }

// Usage takes one pass over the index and the nodes of all repos. ownerOf is
// asked about each commit that a repo keeps, and with a zero ID about its state.
func (s *Store) Usage(ctx context.Context, ownerOf func(Repo, Hash) Owner) (usage Usage, err error) {
	err = s.runPass(ctx, s.usageLock, func(ctx context.Context) error {
		// The census sees only what is in the index.
		if err := s.objects.Flush(nil); err != nil {
			return err
		}
		v, err := s.survey(ctx)
		if err != nil {
			return err
		}
		defer v.close()
		usage, err = v.measure(ctx, ownerOf)
		return err
	})
	return usage, err
}

func (v *survey) measure(ctx context.Context, ownerOf func(Repo, Hash) Owner) (Usage, error) {
	held := map[Owner][]Root{}
	for _, repo := range v.repos {
		for _, h := range v.holdings(repo) {
			owner := ownerOf(repo.Repo, h.commit)
			held[owner] = append(held[owner], h.root)
			if shared := (Owner{Rank: owner.Rank}); held[shared] == nil {
				held[shared] = []Root{}
			}
		}
	}
	// An object's mark is its owner's place in this list, from 1. Each rank starts with its nameless owner.
	owners := slices.SortedFunc(maps.Keys(held), func(a, b Owner) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Name, b.Name)) })
	var shared object.Mark
	for i, owner := range owners {
		if owner.Name == "" {
			shared = object.Mark(i + 1)
		}
		for _, root := range held[owner] {
			if err := v.claim(ctx, root.top(), object.Mark(i+1), shared); err != nil {
				return Usage{}, err
			}
		}
	}
	bytes := v.census.Bytes()
	usage := Usage{Owned: make(map[Owner]int64, len(owners)), Garbage: bytes[0]}
	for i, owner := range owners {
		usage.Owned[owner] = bytes[object.Mark(i+1)]
	}
	return usage, nil
}

// claim reads a node at most twice: for its first owner, and when it turns out
// to be shared. Damage is for Check to report.
func (v *survey) claim(ctx context.Context, t subtree, owner, shared object.Mark) error {
	mark, marks := v.markOf(t)
	if t.hash.IsZero() || mark == owner || mark != 0 && mark <= shared {
		return nil
	}
	if mark != 0 {
		owner = shared
	}
	setMarks(marks, owner)
	if t.level == 0 {
		return nil
	}
	err := v.eachChild(ctx, t, func(_ int, child subtree) error { return v.claim(ctx, child, owner, shared) })
	if _, damaged := errors.AsType[*object.DamageError](err); damaged {
		return nil
	}
	return err
}
