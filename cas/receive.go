package cas

import (
	"context"
	"crypto/sha256"
	"slices"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
)

// A Source has objects that a store lacks. The store believes none of its bytes
// without comparing them with their hash.
type Source interface {
	// Offers reports, without waiting for the source, whether it should have the object.
	Offers(Object) bool
	// Read passes the content of each object to deliver, one at a time and in any order.
	Read(ctx context.Context, wanted []Object, deliver func(Object, []byte) error) error
}

// ReceiveNodes makes trees usable in the transaction without their chunks, all
// of which the source must offer. ReceiveChunks or SetSource must follow. What
// the held trees have in the same places is not looked at.
func (tx *Tx) ReceiveNodes(ctx context.Context, source Source, roots, held []Root) error {
	s := tx.store
	if err := tx.pinTrees(held); err != nil {
		return err
	}
	defer s.pins.beginWrite()()
	// A tree of one chunk has no node to stand for it.
	var single []Object
	for _, root := range roots {
		if root.validate() == nil && !root.Hash.IsZero() && root.top().level == 0 {
			single = append(single, Object{Hash: root.Hash})
		}
	}
	if err := s.fetchChunks(ctx, source, single); err != nil {
		return err
	}
	err := walk{store: s,
		load: func(ctx context.Context, objects []Object) ([]node, error) { return s.fetchNodes(ctx, source, objects) },
		visit: func(objects []Object, nodes []node) error {
			if nodes == nil {
				return s.checkOffered(source, objects)
			}
			return s.putNodes(objects, nodes)
		}}.run(ctx, roots, held)
	if err != nil {
		return err
	}
	return tx.pinTrees(roots)
}

// ReceiveChunks fetches the chunks that ReceiveNodes left out.
func (tx *Tx) ReceiveChunks(ctx context.Context, source Source, roots, held []Root) error {
	s := tx.store
	if err := tx.pinTrees(slices.Concat(roots, held)); err != nil {
		return err
	}
	return walk{store: s, load: s.loadNodes, visit: func(objects []Object, _ []node) error {
		return s.fetchChunks(ctx, source, objects)
	}}.run(ctx, roots, held)
}

func (s *Store) checkOffered(source Source, chunks []Object) error {
	for _, o := range chunks {
		s.pins.touch(o.subtree().id().Key())
		if source.Offers(o) {
			continue
		}
		if stored, err := s.objects.Has(o.subtree().id()); err != nil {
			return err
		} else if !stored {
			return fault.Errorf(syscall.EIO, "%s is missing", o)
		}
	}
	return nil
}

// fetchNodes reads from the source only those that the store cannot give.
func (s *Store) fetchNodes(ctx context.Context, source Source, objects []Object) ([]node, error) {
	nodes := make([]node, len(objects))
	places := map[Object]int{}
	var wanted []Object
	for i, o := range objects {
		if stored, _ := s.objects.Has(o.subtree().id()); stored {
			nodes[i], _ = s.node(o.subtree())
		}
		if nodes[i] == nil {
			places[o], wanted = i, append(wanted, o)
		}
	}
	return nodes, readVerified(ctx, source, wanted, func(o Object, content []byte) (err error) {
		nodes[places[o]], err = parseNode(slices.Clone(content), o.subtree())
		return err
	})
}

func (s *Store) putNodes(objects []Object, nodes []node) error {
	batch := s.objects.NewBatch()
	defer batch.Release()
	for i, o := range objects {
		s.pins.touch(o.subtree().id().Key())
		if err := batch.Put(o.subtree().id(), nodes[i]); err != nil {
			return err
		}
	}
	return batch.Write()
}

// absentChunks returns those of the objects that are chunks and not stored, each once.
func (s *Store) absentChunks(objects []Object) (absent []Object, err error) {
	listed := map[Object]bool{}
	for _, o := range objects {
		if o.Level > 0 || listed[o] {
			continue
		}
		s.pins.touch(o.subtree().id().Key())
		stored, err := s.objects.Has(o.subtree().id())
		if err != nil {
			return nil, err
		}
		if !stored {
			listed[o], absent = true, append(absent, o)
		}
	}
	return absent, nil
}

// fetchChunks keeps what has come even if the rest does not, so that nothing is fetched twice.
func (s *Store) fetchChunks(ctx context.Context, source Source, objects []Object) error {
	absent, err := s.absentChunks(objects)
	if err != nil {
		return err
	}
	batch := s.objects.NewBatch()
	defer batch.Release()
	err = readVerified(ctx, source, absent, func(o Object, content []byte) error { return batch.Put(o.subtree().id(), content) })
	if writeErr := batch.Write(); err == nil {
		return writeErr
	}
	return err
}

// readVerified succeeds only if deliver has had every wanted object, and no other.
func readVerified(ctx context.Context, source Source, wanted []Object, deliver func(Object, []byte) error) error {
	if len(wanted) == 0 {
		return nil
	}
	owed := make(map[Object]bool, len(wanted))
	for _, o := range wanted {
		owed[o] = true
	}
	err := source.Read(ctx, wanted, func(o Object, content []byte) error {
		if !owed[o] {
			return nil
		}
		if sha256.Sum256(content) != o.Hash || o.Level == 0 && len(content) != ChunkSize {
			return fault.Errorf(syscall.EIO, "%s arrived damaged", o)
		}
		delete(owed, o)
		return deliver(o, content)
	})
	for o := range owed {
		if err == nil {
			return fault.Errorf(syscall.EIO, "%s did not arrive", o)
		}
	}
	return err
}

// MarshalBinary returns the commit's record, whose SHA-256 is its ID.
func (c Commit) MarshalBinary() ([]byte, error) { return c.encode(), nil }

// UnmarshalBinary reads what MarshalBinary wrote, and nothing else.
func (c *Commit) UnmarshalBinary(record []byte) (err error) {
	if len(record) > index.MaxValue {
		return fault.Errorf(syscall.E2BIG, "a commit's record has %d bytes and the limit is %d", len(record), index.MaxValue)
	}
	*c, err = decodeCommit(record)
	return err
}

// PutRecord is PutCommit for a commit whose trees need not be stored, as those
// of a dropped ancestor are not. Keep still needs them.
func (tx *Tx) PutRecord(c Commit) (Hash, error) {
	record := c.encode()
	if err := c.UnmarshalBinary(record); err != nil {
		return Hash{}, err
	}
	if !c.Parent.IsZero() {
		if _, err := tx.holdCommit(c.Parent); err != nil {
			return Hash{}, err
		}
	}
	id := Hash(sha256.Sum256(record))
	tx.mu.Lock()
	tx.commits[id] = c
	tx.mu.Unlock()
	_, err := tx.holdCommit(id)
	return id, err
}
