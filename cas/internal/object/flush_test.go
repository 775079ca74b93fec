package object

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"harness/cas/internal/durable"
	"harness/cas/internal/index"
	"harness/cas/internal/pack"
	"harness/cas/internal/space"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, syncFile durable.SyncFunc) *Store {
	dir := t.TempDir()
	guard, err := space.Open(dir)
	must(t, err)
	db, err := index.Create(dir, guard)
	must(t, err)
	packs, err := pack.Open(filepath.Join(dir, "packs"), syncFile)
	must(t, err)
	s, err := Open(dir, db, packs, guard)
	must(t, err)
	s.LoadFilter(t.Context())
	t.Cleanup(func() {
		s.Stop()
		_, _, _ = packs.Close(), db.Close(), guard.Close()
	})
	return s
}

// putNumbers stores each number as a node, since a node may be short.
func putNumbers(s *Store, first, count int) error {
	b := s.NewBatch()
	defer b.Release()
	for n := range count {
		content := binary.BigEndian.AppendUint64(nil, uint64(first+n))
		if err := b.Put(ID{1, sha256.Sum256(content)}, content); err != nil {
			return err
		}
	}
	return b.Write()
}

func TestTheIndexNeverOvertakesThePacksInALargeWrite(t *testing.T) {
	const writers, each = 3, maxPending
	var (
		s       *Store
		mu      sync.Mutex
		synced  = map[string]int64{}
		indexed int
	)
	countIndexed := func() {
		indexed = 0
		err := s.scanNow(context.Background(), func(_ Key, at location) error {
			if indexed++; int64(at.offset)+int64(at.length) > synced[fmt.Sprintf("%08d.pack", at.pack)] {
				return fmt.Errorf("the index has %+v, and the packs are synced up to %v", at, synced)
			}
			return nil
		})
		if pending, _ := s.backlog(); err != nil || pending > maxPending+writers*2*batchObjects {
			t.Errorf("with %d objects pending: %v", pending, err)
		}
	}
	s = openStore(t, func(f *os.File) error {
		mu.Lock()
		defer mu.Unlock()
		info, err := f.Stat()
		countIndexed()
		synced[info.Name()] = info.Size()
		return err
	})
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() error { return putNumbers(s, writer*each, each) })
	}
	must(t, group.Wait())
	must(t, s.Flush(nil))
	countIndexed()
	stored, err := s.readTotals()
	if want := (Totals{Bytes: 8 * writers * each}); err != nil || indexed != writers*each || stored != want {
		t.Errorf("the index has %d objects and the totals %+v, want %+v: %v", indexed, stored, want, err)
	}
}

func TestAFailedSyncBehindAWriterStopsIt(t *testing.T) {
	s := openStore(t, func(*os.File) error { return errors.New("the disk failed") })
	if err := putNumbers(s, 0, 2*maxPending); !errors.Is(err, syscall.EIO) {
		t.Errorf("writing gave %v", err)
	}
	if stored, err := s.readTotals(); err != nil || stored != (Totals{}) {
		t.Errorf("the index has %+v: %v", stored, err)
	}
}

func TestTotalsAreCountedAfterALoadWasCutShort(t *testing.T) {
	s := openStore(t, durable.SyncData)
	must(t, putNumbers(s, 0, 100))
	must(t, s.Flush(nil))
	must(t, s.db.Write([]index.Change{{Key: []byte(totalsKey)}}))
	after, err := Open(s.dir, s.db, s.packs, s.guard)
	must(t, err)
	if want := (Totals{Bytes: 800}); after.Totals() != want {
		t.Errorf("the totals are %+v, want %+v", after.Totals(), want)
	}
}

func TestLoadOrderPutsChildrenFirstAndRepairsLast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]entry, index.LoadSize)
	for i := range entries {
		id := ID{uint8(random.IntN(4)), sha256.Sum256(fmt.Append(nil, random.IntN(1000)))}
		entries[i] = entry{key: id.Key(), at: location{offset: uint32(i)}}
	}
	sorted, latest := childrenFirst(entries), map[Key]uint32{}
	for i, e := range sorted {
		if i > 0 && e.key.level() < sorted[i-1].key.level() || e.at.offset < latest[e.key] {
			t.Fatalf("entry %d is out of order", i)
		}
		latest[e.key] = e.at.offset
	}
	slices.SortFunc(sorted, func(a, b entry) int { return int(a.at.offset) - int(b.at.offset) })
	if !slices.Equal(sorted, entries) {
		t.Error("sorting changed the entries")
	}
}
