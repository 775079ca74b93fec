package cas

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A peer is another store as a Source.
type peer struct {
	store  *Store
	chunks atomic.Int64 // that it has given
	away   atomic.Bool
	lying  atomic.Bool
}

func (p *peer) Offers(o Object) bool {
	stored, _ := p.store.objects.Has(o.subtree().id())
	return stored
}

func (p *peer) Read(ctx context.Context, wanted []Object, deliver func(Object, []byte) error) error {
	if p.away.Load() {
		return errors.New("the peer is away")
	}
	return p.store.ReadObjects(ctx, wanted, func(o Object, content []byte) error {
		if o.Level == 0 {
			p.chunks.Add(1)
		}
		if p.lying.Load() {
			content[len(content)-1]++
		}
		return deliver(o, content)
	})
}

// cloneTree keeps a tree of the peer's without its chunks.
func cloneTree(t tester, s *Store, from *peer, repo string, root Root) {
	t.Helper()
	tx := s.Begin()
	defer tx.Close()
	must(t, tx.ReceiveNodes(context.Background(), from, []Root{root}, nil))
	s.SetSource(from)
	_, err := keepTree(tx, repo, Hash{}, root)
	must(t, err)
}

func TestAPartialTreeActsAsAWholeOne(t *testing.T) {
	from := &peer{store: openStore(t, t.TempDir())}
	s := openStore(t, t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		content := noise(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 200*ChunkSize).Draw(t, "size"))
		size := int64(len(content))
		_, root := keepBytes(t, from.store, "origin", content)
		cloneTree(t, s, from, "clone", root)
		for range rapid.IntRange(0, 4).Draw(t, "steps") {
			at := rapid.Int64Range(0, size-1).Draw(t, "at") / ChunkSize * ChunkSize
			part := content[at:min(at+ChunkSize, size)]
			switch rapid.SampledFrom([]string{"read", "write", "gc"}).Draw(t, "step") {
			case "read":
				tree, got := s.OpenTree(root), make([]byte, len(part))
				_, err := tree.ReadAt(got, at)
				must(t, errors.Join(err, tree.Close()))
				if !bytes.Equal(got, part) {
					t.Fatalf("the chunk at %d is wrong", at)
				}
			case "write":
				part[0]++
				change(t, s, func(tx *Tx) {
					var err error
					root, err = tx.WriteTree(root, size, bytes.NewReader(content), []Extent{{at, int64(len(part))}})
					must(t, err)
					tx.DeleteRepo("clone") // so that only the new tree needs the peer
					tx.SetState("clone", nil, []Root{root})
				})
			case "gc":
				collect(t, s)
				wantSound(t, s)
			}
		}
		must(t, s.Complete(context.Background(), from))
		s.SetSource(nil)
		wantContent(t, s, root, content)
		change(t, s, func(tx *Tx) { tx.DeleteRepo("clone") })
	})
}

func TestAReadFetchesLittleAndNeverWrongBytes(t *testing.T) {
	from := &peer{store: openStore(t, t.TempDir())}
	content := noise(1, 4<<20)
	_, root := keepBytes(t, from.store, "origin", content)
	dir := t.TempDir()
	s := openStore(t, dir)
	cloneTree(t, s, from, "clone", root)
	must(t, s.Close())
	s = openStore(t, dir)
	if damage, _ := s.Check(t.Context()); len(damage) == 0 {
		t.Fatal("with no source, check must miss the chunks")
	}
	s.SetSource(from)
	tree, got := s.OpenTree(root), make([]byte, 10)
	defer tree.Close()
	for _, fault := range []*atomic.Bool{&from.away, &from.lying} {
		fault.Store(true)
		_, err := tree.ReadAt(got, 1<<20)
		wantKind(t, err, syscall.EHOSTUNREACH)
		if s.Complete(t.Context(), from) == nil || s.Stats().Chunks != 0 {
			t.Fatalf("a faulty source left %d chunks, or no error", s.Stats().Chunks)
		}
		fault.Store(false)
	}
	from.chunks.Store(0)
	_, err := tree.ReadAt(got, 1<<20)
	must(t, err)
	if n := from.chunks.Load(); n != fetchWindow/ChunkSize || !bytes.Equal(got, content[1<<20:][:10]) {
		t.Fatalf("a small read fetched %d chunks, and gave %x", n, got)
	}
	chunk, err := s.ReadChunk(sha256.Sum256(content[:ChunkSize]))
	if err != nil || !bytes.Equal(chunk, content[:ChunkSize]) {
		t.Fatalf("a chunk was not fetched by its hash: %v", err)
	}
	_, err = s.ReadChunk(Hash{1})
	wantKind(t, err, syscall.ENOENT)

	// What only an open tree holds is completed too.
	change(t, s, func(tx *Tx) { tx.DeleteRepo("clone") })
	must(t, s.Complete(t.Context(), from))
	if n := from.chunks.Load(); n != int64(len(content)/ChunkSize) {
		t.Fatalf("%d chunks were fetched, and the tree has %d", n, len(content)/ChunkSize)
	}
}

// Nodes that an abandoned clone left must not pass for whole trees.
func TestReceivingLooksBelowStoredNodes(t *testing.T) {
	from := &peer{store: openStore(t, t.TempDir())}
	content := noise(2, 1<<20)
	_, root := keepBytes(t, from.store, "origin", content)
	s := openStore(t, t.TempDir())
	cloneTree(t, s, from, "clone", root)
	change(t, s, func(tx *Tx) { tx.DeleteRepo("clone") })
	s.SetSource(nil)
	change(t, s, func(tx *Tx) {
		must(t, tx.ReceiveNodes(t.Context(), from, []Root{root}, nil))
		must(t, tx.ReceiveChunks(t.Context(), from, []Root{root}, nil))
		tx.SetState("pulled", nil, []Root{root})
	})
	wantContent(t, s, root, content)
}

func TestReceivingBesideGC(t *testing.T) {
	from := &peer{store: openStore(t, t.TempDir())}
	content := noise(3, 1<<20)
	_, root := keepBytes(t, from.store, "origin", content)
	s := openStore(t, t.TempDir())
	for range 20 {
		collected := make(chan error)
		go func() {
			_, err := s.GC(t.Context())
			collected <- err
		}()
		cloneTree(t, s, from, "clone", root)
		must(t, s.Complete(t.Context(), from))
		must(t, <-collected)
		s.SetSource(nil)
		wantContent(t, s, root, content)
		change(t, s, func(tx *Tx) { tx.DeleteRepo("clone") })
	}
}

// forged offers whatever it holds, under any level.
type forged map[Hash][]byte

func (f forged) add(content []byte) Hash {
	f[sha256.Sum256(content)] = content
	return sha256.Sum256(content)
}

func (f forged) Offers(o Object) bool { return f[o.Hash] != nil }

func (f forged) Read(_ context.Context, wanted []Object, deliver func(Object, []byte) error) error {
	for _, o := range wanted {
		if f.Offers(o) {
			if err := deliver(o, f[o.Hash]); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestForgedTrees(t *testing.T) {
	s, f := openStore(t, t.TempDir()), forged{}
	receive := func(root Root) error {
		tx := s.Begin()
		defer tx.Close()
		if err := tx.ReceiveNodes(t.Context(), f, []Root{root}, nil); err != nil {
			return err
		}
		if err := tx.ReceiveChunks(t.Context(), f, []Root{root}, nil); err != nil {
			return err
		}
		_, err := keepTree(tx, "forged", Hash{}, root)
		return err
	}
	chunk := f.add(noise(4, ChunkSize))
	over := func(level uint8, children ...Hash) Hash { return f.add(appendNode(nil, level, children)) }
	beyond := make([]Hash, 20)
	beyond[19] = Hash{9}
	for _, top := range []Hash{chunk, over(2, chunk), over(1, Hash{9}), over(1, beyond...), over(1, f.add([]byte("short"))), {9}} {
		wantKind(t, receive(Root{top, 8 * ChunkSize, 8}), syscall.EIO)
	}

	// A petabyte of one chunk is a few nodes, and is walked as such.
	top := chunk
	for level := range uint8(12) {
		top = over(level+1, slices.Repeat([]Hash{top}, 8)...)
	}
	must(t, receive(Root{top, ChunkSize << 36, 8}))
	must(t, s.Complete(t.Context(), f))
	collect(t, s)
	wantSound(t, s)
}

func TestARecordNeedsItsParentButNoTrees(t *testing.T) {
	s := openStore(t, t.TempDir())
	tx := s.Begin()
	defer tx.Close()
	dropped := Commit{Time: time.Unix(1, 0), Trees: map[string]Root{"disk": {Hash{1}, 1 << 20, 8}}}
	_, err := tx.PutRecord(Commit{Parent: Hash{2}})
	wantKind(t, err, syscall.ENOENT)
	id, err := tx.PutRecord(dropped)
	must(t, err)
	must(t, tx.Commit())
	tx.Keep("repo", id)
	wantKind(t, tx.Commit(), syscall.ENOENT)
}
