package cas

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/cas/internal/object"
)

func byRepo(repo Repo, _ Hash) Owner { return Owner{Name: repo.Name} }

func measure(t tester, s *Store) Usage {
	t.Helper()
	usage, err := s.Usage(context.Background(), byRepo)
	must(t, err)
	return usage
}

func TestGCGivesSpaceBack(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	all := noise(1, 40<<20)
	half := bytes.Clone(all)
	for off := 0; off < len(half); off += 2 * ChunkSize {
		clear(half[off : off+ChunkSize])
	}
	keepBytes(t, s, "all", all)
	_, root := keepBytes(t, s, "half", half)
	reader := s.OpenTree(root)
	wantContent(t, s, root, half) // The cached locations are about to go stale.

	promised, before := measure(t, s).Owned[Owner{Name: "all"}], s.Stats().Stored
	change(t, s, func(tx *Tx) { tx.DeleteRepo("all") })
	if usage := measure(t, s); usage.Garbage != promised {
		t.Fatalf("a repo that used %d left %+v", promised, usage)
	}
	freed, stats := collect(t, s), s.Stats()
	if freed != promised || stats.Stored != before-freed || stats.Chunks != 20<<20/ChunkSize {
		t.Fatalf("GC freed %d of the promised %d, and left %+v", freed, promised, stats)
	}
	if used := diskUse(t, filepath.Join(dir, packFolder)); used > 22<<20 {
		t.Fatalf("20 MiB take %d bytes of the disk", used)
	}

	change(t, s, func(tx *Tx) { tx.DeleteRepo("half") })
	collect(t, s)
	wantContent(t, s, root, half)
	must(t, reader.Close())
	collect(t, s)
	must(t, s.Close())
	if stats, used := openStore(t, dir).Stats(), diskUse(t, filepath.Join(dir, packFolder)); stats != (Stats{}) || used != 0 {
		t.Fatalf("an emptied store has %+v, in %d bytes", stats, used)
	}
}

func TestUsageFollowsSharing(t *testing.T) {
	s := openStore(t, t.TempDir())
	id, _ := keepBytes(t, s, "a", noise(1, 100*ChunkSize))
	whole := s.Stats().Stored
	if usage := measure(t, s); !maps.Equal(usage.Owned, map[Owner]int64{{}: 0, {Name: "a"}: whole}) {
		t.Fatalf("the only repo of %d bytes has %+v", whole, usage)
	}
	change(t, s, func(tx *Tx) { tx.Keep("fork", id) })
	keepBytes(t, s, "fork", noise(2, ChunkSize))
	if usage := measure(t, s); !maps.Equal(usage.Owned, map[Owner]int64{{}: whole, {Name: "a"}: 0, {Name: "fork"}: ChunkSize}) || usage.Garbage != 0 {
		t.Fatalf("a fork with one chunk of its own has %+v", usage)
	}
}

func TestUsageCountsForTheLowestRank(t *testing.T) {
	s := openStore(t, t.TempDir())
	owners := map[string]Owner{"base": {0, "base"}, "a": {1, "a"}, "b": {1, "b"}, "old": {2, "old"}}
	// The holders of each have one more chunk than those before.
	var seed uint64
	for i, holders := range [][]string{{"old", "a", "b", "base"}, {"old", "a", "b"}, {"old", "a"}, {"old"}, {"gone"}} {
		for range i + 1 {
			seed++
			for _, repo := range holders {
				keepBytes(t, s, repo, noise(seed, ChunkSize))
			}
		}
	}
	change(t, s, func(tx *Tx) { tx.DeleteRepo("gone") })
	usage, err := s.Usage(t.Context(), func(repo Repo, _ Hash) Owner { return owners[repo.Name] })
	must(t, err)
	maps.DeleteFunc(usage.Owned, func(_ Owner, bytes int64) bool { return bytes == 0 })
	want := map[Owner]int64{owners["base"]: ChunkSize, {Rank: 1}: 2 * ChunkSize, owners["a"]: 3 * ChunkSize, owners["old"]: 4 * ChunkSize}
	if !maps.Equal(usage.Owned, want) || usage.Garbage != 5*ChunkSize {
		t.Fatalf("the usage is %+v, want %v and 5 chunks of garbage", usage, want)
	}
}

// Garbage comes back into use after GC has found it unreachable.
func TestGCSparesWhatIsRevivedAfterMarking(t *testing.T) {
	content := noise(1, 100*ChunkSize)
	revivals := map[string]func(*Tx, Hash, Root){
		"dedup hit": func(tx *Tx, _ Hash, _ Root) { writeBytes(t, tx, content) },
		"keep":      func(tx *Tx, id Hash, _ Root) { tx.Keep("b", id) },
		"state":     func(tx *Tx, _ Hash, root Root) { tx.SetState("b", nil, []Root{root}) },
		"open":      func(tx *Tx, _ Hash, root Root) { tx.store.OpenTree(root) },
		"base": func(tx *Tx, _ Hash, root Root) {
			_, err := tx.WriteTree(root, root.Size, repeated(1), []Extent{{0, ChunkSize}})
			must(t, err)
		},
	}
	for name, revive := range revivals {
		s, ctx := openStore(t, t.TempDir()), t.Context()
		id, root := keepBytes(t, s, "a", content)
		keepBytes(t, s, "a", noise(2, ChunkSize))
		change(t, s, func(tx *Tx) { tx.DeleteRepo("a") })

		must(t, s.pins.beginGC(ctx))
		v, err := s.survey(ctx)
		must(t, err)
		c := collector{store: s, survey: v}
		must(t, s.objects.Unmarked(ctx, v.census, func(batch []object.Candidate) error {
			change(t, s, func(tx *Tx) { revive(tx, id, root) })
			return c.sweep(ctx, batch)
		}))
		s.pins.endGC()
		if c.freed != ChunkSize {
			t.Fatalf("%s: GC freed %d bytes, and only one chunk stayed garbage", name, c.freed)
		}
		wantContent(t, s, root, content)
	}
}

// A stallingReader calls stall before it reads the last chunk.
type stallingReader struct {
	*bytes.Reader
	stall func()
}

func (r stallingReader) ReadAt(p []byte, off int64) (int, error) {
	if off+int64(len(p)) == r.Size() {
		r.stall()
	}
	return r.Reader.ReadAt(p, off)
}

func TestGCWaitsForAnEarlierWrite(t *testing.T) {
	s, content := openStore(t, t.TempDir()), noise(1, 24*ChunkSize)
	keepBytes(t, s, "a", content)
	change(t, s, func(tx *Tx) { tx.DeleteRepo("a") })
	tx := s.Begin()
	defer tx.Close()
	src := stallingReader{bytes.NewReader(content), func() {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if freed, err := s.GC(ctx); freed != 0 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("GC went ahead of a write, and freed %d: %v", freed, err)
		}
	}}
	root, err := tx.WriteTree(Empty(0), int64(len(content)), src, []Extent{{0, int64(len(content))}})
	must(t, err)
	collect(t, s)
	wantContent(t, s, root, content)
}

// churn commits and drops versions of a tree. All workers draw on the same few
// chunks, so that they keep finding what GC is about to delete.
func churn(t *testing.T, s *Store, worker uint64) {
	const chunks = 90
	random, repo := rand.New(rand.NewPCG(worker, 1)), fmt.Sprint("repo", worker)
	root, content, head := Empty(chunks*ChunkSize), make([]byte, chunks*ChunkSize), Hash{}
	for range 60 {
		start := random.IntN(chunks / 8)
		changed := Extent{int64(start) * 8 * ChunkSize, int64(1+random.IntN(chunks/8-start)) * 8 * ChunkSize}
		for off := changed.Offset; off < changed.end(); off += 8 * ChunkSize {
			copy(content[off:], noise(random.Uint64N(60), 8*ChunkSize))
		}
		tx := s.Begin()
		var err error
		root, err = tx.WriteTree(root, root.Size, bytes.NewReader(content), []Extent{changed})
		must(t, err)
		tx.Release(repo, head)
		head, err = keepTree(tx, repo, head, root)
		must(t, err)
		tx.Close()
		for _, chunk := range modelChunks(content) {
			if stored, err := s.objects.Has(object.ID{Hash: chunk.Hash}); !stored {
				t.Fatalf("GC took the chunk at %d of a kept commit: %v", chunk.Offset, err)
			}
		}
		wantContent(t, s, root, content)
	}
}

func TestGCBesideTransactions(t *testing.T) {
	s := openStore(t, t.TempDir())
	working, stop := context.WithCancel(t.Context())
	var workers, sweeper sync.WaitGroup
	for worker := range uint64(4) {
		workers.Go(func() { t.Run(fmt.Sprint("worker", worker), func(t *testing.T) { churn(t, s, worker) }) })
	}
	sweeper.Go(func() {
		for working.Err() == nil {
			_, gcErr := s.GC(t.Context())
			_, usageErr := s.Usage(t.Context(), byRepo)
			if err := errors.Join(gcErr, usageErr); err != nil {
				t.Error(err)
				return
			}
		}
	})
	workers.Wait()
	stop()
	sweeper.Wait()
	wantSound(t, s)
	change(t, s, func(tx *Tx) {
		for worker := range 4 {
			tx.DeleteRepo(fmt.Sprint("repo", worker))
		}
	})
	if collect(t, s); s.Stats() != (Stats{}) {
		t.Fatalf("the totals have drifted by %+v", s.Stats())
	}
}

func TestRacingWritersStoreOneCopy(t *testing.T) {
	s := openStore(t, t.TempDir())
	const size = 48 << 20 // enough for flushes on the way
	var writers sync.WaitGroup
	for i := range 3 {
		writers.Go(func() {
			t.Run(fmt.Sprint("writer", i), func(t *testing.T) { keepPages(t, s, "a", Empty(size), textPages(1), []Extent{{0, size}}) })
		})
	}
	writers.Wait()
	if stats := s.Stats(); stats.Chunks != size/ChunkSize || stats.Stored != measure(t, s).Owned[Owner{Name: "a"}] {
		t.Fatalf("three copies of %d chunks left %+v", size/ChunkSize, stats)
	}
	wantSound(t, s)
}

func TestCollectedTreeCannotBeKeptAgain(t *testing.T) {
	s := openStore(t, t.TempDir())
	first, root := keepBytes(t, s, "a", noise(1, 20*ChunkSize))
	change(t, s, func(tx *Tx) {
		_, err := keepTree(tx, "a", first, Empty(1))
		must(t, err)
		tx.Release("a", first)
	})
	collect(t, s)
	stale := s.OpenTree(root)
	_, err := stale.ReadAt(make([]byte, 1), 0)
	wantKind(t, err, syscall.EIO)
	collect(t, s)
	tx := s.Begin()
	defer tx.Close()
	tx.Keep("b", first)
	wantKind(t, tx.Commit(), syscall.ENOENT)
}
