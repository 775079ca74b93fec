package cas

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"harness/cas/internal/durable"
	"harness/cas/internal/index"
	"harness/cas/internal/object"
	"harness/cas/internal/pack"
	"harness/cas/internal/space"
)

// The marks of a rebuild.
const (
	wholeMark object.Mark = 1
	lossyMark object.Mark = 2
)

// rebuild makes an index in draft, of the history and of what that needs of the packs in dir.
func (r *Repaired) rebuild(ctx context.Context, dir, draft string, history []index.Change, options RepairOptions) (err error) {
	s := &Store{dir: dir}
	if s.guard, err = space.Open(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.guard.Close()) }()
	packs, err := pack.Open(filepath.Join(dir, packFolder), durable.SyncData)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, packs.Close()) }()
	packKeys, err := object.AdoptPacks(filepath.Join(dir, packFolder))
	if err != nil {
		return err
	}
	if s.db, err = index.Create(draft, s.guard); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.db.Close()) }()

	history = slices.DeleteFunc(history, func(c index.Change) bool { return c.Key[0] == object.PackPrefix })
	if err := s.db.WriteAll(append(history, packKeys...)); err != nil {
		return err
	}
	if r.Losses, err = s.forgetLostCommits(); err != nil {
		return err
	}
	if err := object.Reindex(ctx, s.db, packs); err != nil {
		return err
	}
	if s.objects, err = object.Open(dir, s.db, packs, s.guard); err != nil {
		return err
	}
	lossy, err := s.keepOnlyHeld(ctx, options.Offered)
	if err != nil {
		return err
	}
	r.Losses = append(r.Losses, lossy...)
	if r.Repos, err = s.Repos(); err != nil || options.Review == nil {
		return err
	}
	unwanted, err := options.Review(*r)
	if err != nil {
		return err
	}
	var deletions []index.Change
	for _, name := range unwanted {
		deletions = append(deletions, index.Change{Key: repoKey(name), Delete: true})
	}
	return s.db.WriteAll(deletions)
}

// forgetLostCommits takes the commits that have no record out of the repos.
func (s *Store) forgetLostCommits() (losses []Loss, err error) {
	repos, err := s.storedRepos()
	if err != nil {
		return nil, err
	}
	var changes []index.Change
	for _, repo := range repos {
		lost := map[Hash]bool{}
		for _, id := range slices.AppendSeq(repo.Kept, maps.Values(repo.Refs)) {
			_, err := s.Commit(id)
			if err != nil && !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.EIO) {
				return nil, err
			}
			if err != nil && !lost[id] {
				lost[id], losses = true, append(losses, Loss{Repo: repo.Name, Commit: id})
				changes = append(changes, index.Change{Key: slices.Concat(repo.id.prefix(), []byte{keptMember}, id[:]), Delete: true},
					index.Change{Key: commitKey(id), Delete: true})
			}
		}
		for name, id := range repo.Refs {
			if lost[id] {
				changes = append(changes, index.Change{Key: slices.Concat(repo.id.prefix(), []byte{refMember}, []byte(name)), Delete: true})
			}
		}
	}
	return losses, s.db.WriteAll(changes)
}

// keepOnlyHeld takes the garbage out of the index again: it was deleted, and a
// node in it may have lost its children. It then enters the nodes that are lost,
// so that every node's children are in the index.
func (s *Store) keepOnlyHeld(ctx context.Context, offered func(Object) bool) (losses []Loss, err error) {
	v, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	defer v.close()
	w := lossWalk{survey: v, offered: offered, lost: map[object.ID]bool{}, lossy: map[lossKey]int64{}}
	for _, repo := range v.repos {
		for _, h := range v.holdings(repo) {
			if h.err != nil {
				return nil, h.err
			}
			bytes, err := w.walk(ctx, h.root.top(), h.root.shape())
			if err != nil {
				return nil, err
			}
			if bytes > 0 {
				losses = append(losses, Loss{repo.Name, h.commit, h.name, h.root, min(bytes, h.root.Size)})
			}
			// A tree whose top is absent counts as deleted.
			if top := h.root.top(); bytes > 0 && top.level == 0 {
				w.lost[top.id()] = true
			}
		}
	}
	err = s.objects.Unmarked(ctx, v.census, func(batch []object.Candidate) error {
		_, err := s.objects.Delete(batch)
		return err
	})
	if err != nil {
		return nil, err
	}
	return losses, s.objects.MarkLost(slices.Collect(maps.Keys(w.lost)))
}

// A lossWalk marks what the repos hold, and adds up what is missing of it.
type lossWalk struct {
	*survey
	offered func(Object) bool
	lost    map[object.ID]bool
	lossy   map[lossKey]int64 // the bytes lost under each node that has lossyMark
}

type lossKey struct {
	subtree
	shape shape
}

func (w *lossWalk) walk(ctx context.Context, t subtree, shape shape) (lost int64, err error) {
	mark, marks := w.markOf(t)
	if t.hash.IsZero() || mark == wholeMark {
		return 0, nil
	}
	if lost, known := w.lossy[lossKey{t, shape}]; known {
		return lost, nil
	}
	switch {
	case len(marks) == 0 && t.level == 0:
		if w.offered != nil && w.offered(Object{Hash: t.hash}) {
			return 0, nil
		}
		return ChunkSize, nil
	case len(marks) == 0:
		w.lost[t.id()] = true
		return shape.span(t.level), nil
	case t.level > 0:
		err = w.eachChild(ctx, t, func(_ int, child subtree) error {
			n, err := w.walk(ctx, child, shape)
			lost += n
			return err
		})
	}
	if lost > 0 {
		w.lossy[lossKey{t, shape}] = lost
		setMarks(marks, lossyMark)
	} else {
		setMarks(marks, wholeMark)
	}
	return lost, err
}
