package cas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/object"
)

// fetchWindow is how much of a tree one read of an absent chunk brings in. A
// request costs far more than its bytes, and neighbours tend to be read next.
const fetchWindow = 128 << 10

// SetSource says where the chunks are that ReceiveNodes left out; nil for nowhere.
// A read then fetches them, or fails with EHOSTUNREACH and may be tried again.
// Check takes a chunk that the source offers for sound.
func (s *Store) SetSource(source Source) {
	if source == nil {
		s.source.Store(nil)
	} else {
		s.source.Store(&source)
	}
}

func isAbsent(err error) bool {
	damage, ok := errors.AsType[*object.DamageError](err)
	return ok && damage.Missing && damage.ID.Level == 0
}

// orFetch runs a read, and if that lacks a chunk, fetches and runs it again.
func (s *Store) orFetch(read func() error, fetch func(Source) error) error {
	source := s.source.Load() // first, as it is taken away once all has come
	err := read()
	if source == nil || !isAbsent(err) {
		return err
	}
	fetchErr := fetch(*source)
	if err = read(); fetchErr != nil && isAbsent(err) {
		return fault.Errorf(syscall.EHOSTUNREACH, "part of a clone is not downloaded yet: %s", fetchErr.Error())
	}
	return err
}

// readTree is read, for a tree that may lack chunks.
func (s *Store) readTree(p []byte, off int64, root Root) error {
	return s.orFetch(func() error { return s.read(p, off, root.top(), root.shape()) }, func(source Source) error {
		from, to := off/fetchWindow*fetchWindow, (off+int64(len(p))+fetchWindow-1)/fetchWindow*fetchWindow
		_, err, _ := s.fetches.Do(fmt.Sprint(root, from, to), func() (any, error) {
			var window []Object
			s.chunks(root.top(), root.shape(), 0, from, func(chunk Chunk, err error) bool {
				if err != nil || chunk.Offset >= to {
					return false
				}
				window = append(window, Object{Hash: chunk.Hash})
				return true
			})
			return nil, s.fetchChunks(s.closing, source, window)
		})
		return err
	})
}

// readChunk asks the source only for what it offers, since the hash may be anyone's guess.
func (s *Store) readChunk(hash Hash) (content []byte, err error) {
	err = s.orFetch(func() (err error) {
		content, err = s.objects.Read(object.ID{Hash: hash}, new([ChunkSize]byte))
		return err
	}, func(source Source) error {
		if !source.Offers(Object{Hash: hash}) {
			return nil
		}
		return s.fetchChunks(s.closing, source, []Object{{Hash: hash}})
	})
	return content, err
}

// Complete fetches from source every chunk that a repo, Tree, View or Tx lacks,
// durably. Once it has succeeded, nothing that was there when it began needs a
// source any more, nor does what is built on that. It takes a pass over all nodes.
func (s *Store) Complete(ctx context.Context, source Source) error {
	trees, err := s.openAll()
	defer func() {
		for _, tree := range trees {
			_ = tree.Close()
		}
	}()
	if err != nil {
		return err
	}
	var roots []Root
	for _, tree := range trees {
		// A tree may have been opened after GC had deleted it.
		if stored, err := s.objects.Has(tree.root.top().id()); err != nil {
			return err
		} else if stored {
			roots = append(roots, tree.root)
		}
	}
	// What cannot be had must not keep the rest from coming.
	var failure error
	err = walk{store: s, load: s.loadNodes, visit: func(objects []Object, _ []node) error {
		err := s.fetchChunks(ctx, source, objects)
		if failure = cmp.Or(failure, err); errors.Is(err, syscall.ENOSPC) {
			return err
		}
		return ctx.Err()
	}}.run(ctx, roots, nil)
	return cmp.Or(err, failure, s.objects.Flush(nil))
}

// openAll opens the trees that are in use at one instant: those most in use
// first, and then the newest commits'.
func (s *Store) openAll() (trees []*Tree, err error) {
	s.historyMu.Lock()
	defer s.historyMu.Unlock()
	s.pins.mu.Lock()
	open := slices.SortedFunc(maps.Keys(s.pins.trees), func(a, b Root) int { return s.pins.trees[b] - s.pins.trees[a] })
	s.pins.mu.Unlock()
	for _, root := range open {
		trees = append(trees, s.OpenTree(root))
	}
	repos, err := s.storedRepos()
	commits := map[Hash]Commit{}
	for _, repo := range repos {
		for _, root := range repo.trees {
			trees = append(trees, s.OpenTree(root))
		}
		for _, id := range repo.Kept {
			commits[id], _ = s.Commit(id) // Nothing can read the trees of a damaged record.
		}
	}
	for _, c := range slices.SortedFunc(maps.Values(commits), func(a, b Commit) int { return b.Time.Compare(a.Time) }) {
		for _, root := range c.Trees {
			trees = append(trees, s.OpenTree(root))
		}
	}
	return trees, err
}
