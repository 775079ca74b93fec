package cas

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"harness/cas/internal/object"
)

const (
	soundMark object.Mark = 1

	maxDamage        = 1000
	maxDamagePerTree = 10
)

// Damage is a place where a repo needs something that is missing or wrong.
type Damage struct {
	Commit Hash // zero if the tree belongs to the repo's state
	Repo   string
	Tree   string // its name in the commit
	Offset int64  // where the loss starts
	Chunk  Hash   // the chunk or node; zero if it is the commit's own record
}

// String returns a sentence that names the damage.
func (d Damage) String() string {
	switch {
	case d.Chunk.IsZero():
		return fmt.Sprintf("%s: the record of commit %s is damaged", d.Repo, d.Commit)
	case d.Commit.IsZero():
		return fmt.Sprintf("%s: chunk %s is damaged, at offset %d of a tree in its current state", d.Repo, d.Chunk, d.Offset)
	}
	return fmt.Sprintf("%s: chunk %s is damaged, at offset %d of %s in commit %s", d.Repo, d.Chunk, d.Offset, d.Tree, d.Commit)
}

// Check reads everything that a repo holds, once, and compares it with its hash.
// It lists at most 10 places in each tree and 1,000 in all. If the index itself
// is damaged it returns EIO.
func (s *Store) Check(ctx context.Context) (damage []Damage, err error) {
	// While GC's lock is held, nothing is deleted under the walk.
	err = s.runPass(ctx, s.gcLock, func(ctx context.Context) error {
		if err := s.db.Verify(); err != nil {
			return err
		}
		v, err := s.newSurvey(ctx, true)
		if err == nil {
			defer v.close()
			damage, err = v.check(ctx)
		}
		return err
	})
	return damage, err
}

func (v *survey) check(ctx context.Context) (damage []Damage, err error) {
	for _, repo := range v.repos {
		for _, h := range v.holdings(repo) {
			place := Damage{Commit: h.commit, Repo: repo.Name, Tree: h.name}
			c := treeCheck{survey: v, source: v.store.source.Load(), shape: h.root.shape(), place: place}
			switch {
			case errors.Is(h.err, syscall.EIO) || errors.Is(h.err, syscall.ENOENT):
				c.found = []Damage{place}
			case h.err != nil:
				return damage, h.err
			default:
				err = c.walk(ctx, h.root.top(), 0)
			}
			if damage = append(damage, c.found...); err != nil || len(damage) >= maxDamage {
				return damage[:min(len(damage), maxDamage)], err
			}
		}
	}
	return damage, nil
}

// A treeCheck marks only what is sound throughout, so each tree that shares
// damage is led to it again.
type treeCheck struct {
	*survey
	source *Source
	shape  shape
	place  Damage
	found  []Damage
	seen   int // also what found had no room for
}

func (c *treeCheck) walk(ctx context.Context, t subtree, start int64) (err error) {
	mark, marks := c.markOf(t)
	if t.hash.IsZero() || mark == soundMark {
		return nil
	}
	before := c.seen
	if t.level == 0 {
		if _, err = c.read(ctx, t); isAbsent(err) && c.source != nil && (*c.source).Offers(Object{Hash: t.hash}) {
			err = nil
		}
	} else {
		err = c.eachChild(ctx, t, func(i int, child subtree) error {
			return c.walk(ctx, child, start+int64(i)*c.shape.span(child.level))
		})
	}
	if _, damaged := errors.AsType[*object.DamageError](err); damaged {
		if c.seen++; c.seen <= maxDamagePerTree {
			c.place.Offset, c.place.Chunk = start, t.hash
			c.found = append(c.found, c.place)
		}
		return nil
	}
	if err == nil && c.seen == before {
		setMarks(marks, soundMark)
	}
	return err
}
