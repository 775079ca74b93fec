package cas

import (
	"context"
	"errors"
	"maps"
	"math"

	"harness/cas/internal/object"
)

// An object's mark is the number of the one repo that holds it, from 1, or this.
const sharedMark object.Mark = math.MaxUint32

// Usage says whose the stored bytes are. Open trees, views and transactions
// count for nothing here, though GC spares what they hold.
type Usage struct {
	Exclusive map[string]int64 // by repo: the bytes that no other holds
	Garbage   int64            // the bytes that no repo holds
}

type cachedUsage struct {
	Usage
	changes uint64
	stats   Stats
}

// Usage takes one pass over the index and the nodes of all repos. The answer is
// kept until the store changes.
func (s *Store) Usage(ctx context.Context) (usage Usage, err error) {
	err = s.runPass(ctx, s.usageLock, func(ctx context.Context) error {
		changes, stats := s.changes.Load(), s.Stats()
		if s.usage.Exclusive == nil || s.usage.changes != changes || s.usage.stats != stats {
			measured, err := s.measureUsage(ctx)
			if err != nil {
				return err
			}
			s.usage = cachedUsage{measured, changes, stats}
		}
		usage = Usage{maps.Clone(s.usage.Exclusive), s.usage.Garbage}
		return nil
	})
	return usage, err
}

func (s *Store) measureUsage(ctx context.Context) (Usage, error) {
	// The census sees only what is in the index.
	if err := s.objects.Flush(nil); err != nil {
		return Usage{}, err
	}
	v, err := s.survey(ctx)
	if err != nil {
		return Usage{}, err
	}
	defer v.close()
	for i, repo := range v.repos {
		for _, h := range v.holdings(repo) {
			if err := v.claim(ctx, h.root.top(), object.Mark(i+1)); err != nil {
				return Usage{}, err
			}
		}
	}
	bytes := v.census.Bytes()
	usage := Usage{Exclusive: make(map[string]int64, len(v.repos)), Garbage: bytes[0]}
	for i, repo := range v.repos {
		usage.Exclusive[repo.Name] = bytes[object.Mark(i+1)]
	}
	return usage, nil
}

// claim reads a node at most twice: for its first owner, and when it turns out
// to be shared. Damage is for Check to report.
func (v *survey) claim(ctx context.Context, t subtree, owner object.Mark) error {
	mark, marks := v.markOf(t)
	if t.hash.IsZero() || mark == owner || mark == sharedMark {
		return nil
	}
	if mark != 0 {
		owner = sharedMark
	}
	setMarks(marks, owner)
	if t.level == 0 {
		return nil
	}
	err := v.eachChild(ctx, t, func(_ int, child subtree) error { return v.claim(ctx, child, owner) })
	if _, damaged := errors.AsType[*object.DamageError](err); damaged {
		return nil
	}
	return err
}
