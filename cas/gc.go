package cas

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"harness/cas/internal/object"
)

const (
	liveMark object.Mark = 1

	// Fewer deleted keys than this are not worth cleaning up after.
	manyDeletions = 1 << 16
)

// GC deletes what no repo, open Tree, View or Tx holds, and gives the space back
// to the filesystem. It returns by how much Stats.Stored fell. It runs beside
// everything else, and on a full disk. It deletes nothing if damage hides what
// a held tree consists of.
func (s *Store) GC(ctx context.Context) (freed int64, err error) {
	err = s.runPass(ctx, s.gcLock, func(ctx context.Context) error {
		defer s.changes.Add(1)
		defer s.guard.Refill()
		c := collector{store: s}
		err := c.run(ctx)
		freed = c.freed
		return err
	})
	return freed, err
}

type collector struct {
	store   *Store
	survey  *survey
	freed   int64
	deleted int
}

func (c *collector) run(ctx context.Context) error {
	s := c.store
	if err := c.markAndSweep(ctx); err != nil {
		return err
	}
	if _, err := s.objects.Compact(ctx, false); err != nil {
		return err
	}
	if err := s.sweepHistory(ctx); err != nil {
		return err
	}
	if err := s.db.CompactJournal(); err != nil || c.deleted < manyDeletions {
		return err
	}
	return s.db.Compact()
}

func (c *collector) markAndSweep(ctx context.Context) (err error) {
	s := c.store
	defer s.pins.endGC()
	if err := s.pins.beginGC(ctx); err != nil {
		return err
	}
	// A node left pending by an abandoned Tx must be swept with its children.
	if err := s.objects.Flush(nil); err != nil {
		return err
	}
	if err := s.db.Verify(); err != nil {
		return err
	}
	if c.survey, err = s.survey(ctx); err != nil {
		return err
	}
	defer c.survey.close()
	if err := c.markRepos(ctx); err != nil {
		return err
	}
	c.survey.census.ForgetMarkedChunks() // the deletions have the index take much memory
	for {
		err := s.objects.Unmarked(ctx, c.survey.census, func(batch []object.Candidate) error { return c.sweep(ctx, batch) })
		if !errors.Is(err, syscall.ENOSPC) {
			return err
		}
		// Deletions take room in the index. Cash in those made so far, and go on.
		if gained, compactErr := s.objects.Compact(ctx, true); gained == 0 {
			return errors.Join(err, compactErr)
		}
	}
}

func (c *collector) markRepos(ctx context.Context) error {
	for _, repo := range c.survey.repos {
		for _, h := range c.survey.holdings(repo) {
			err := h.err
			if err == nil {
				err = c.mark(ctx, h.root.top())
			}
			switch {
			case err == nil:
			case ctx.Err() != nil:
				return ctx.Err()
			case h.commit.IsZero():
				return fmt.Errorf("gc deleted nothing, since it cannot tell what the state of %s needs: %w", repo.Name, err)
			default:
				return fmt.Errorf("gc deleted nothing, since it cannot tell what commit %s of %s needs: %w", h.commit, repo.Name, err)
			}
		}
	}
	return nil
}

func (c *collector) mark(ctx context.Context, t subtree) error {
	mark, marks := c.survey.markOf(t)
	if t.hash.IsZero() || mark == liveMark {
		return nil
	}
	setMarks(marks, liveMark)
	if t.level == 0 {
		return nil
	}
	return c.survey.eachChild(ctx, t, func(_ int, child subtree) error { return c.mark(ctx, child) })
}

// markPinned passes over a tree that was opened after it had been deleted.
func (c *collector) markPinned(ctx context.Context, root Root) error {
	stored, err := c.store.objects.Has(root.top().id())
	if !stored {
		return err
	}
	return c.mark(ctx, root.top())
}

// sweep deletes those of the candidates that have not come into use.
func (c *collector) sweep(ctx context.Context, batch []object.Candidate) error {
	for {
		doomed, unmarked := c.store.pins.doom(batch, c.survey.census)
		if unmarked == nil {
			defer c.store.pins.endDeletion()
			freed, err := c.store.objects.Delete(doomed)
			c.freed += freed
			c.deleted += len(doomed)
			return err
		}
		for _, root := range unmarked {
			if err := c.markPinned(ctx, root); err != nil {
				return fmt.Errorf("gc cannot tell what an open tree needs, so it stopped: %w", err)
			}
		}
	}
}
