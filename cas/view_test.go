package cas

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func readView(t tester, v *View) []byte {
	t.Helper()
	content, err := io.ReadAll(io.NewSectionReader(v, 0, v.Size()))
	must(t, err)
	return content
}

// viewModel drives a view as a sandbox does. Its methods are rapid's actions.
type viewModel struct {
	store *Store
	disk  *platter
	view  *View
	dir   string
	base  Root // with first, what the caller has recorded
	first uint64

	content  []byte
	unsynced [][]byte // each content since the last sync, that one included
	sealed   []byte
	next     uint64
}

func (m *viewModel) open(t *rapid.T) {
	var err error
	m.view, err = m.store.OpenView(m.base, m.dir, m.first)
	must(t, err)
	m.sealed = nil
}

func (m *viewModel) drawRange(t *rapid.T) (off, n int) {
	unit := rapid.SampledFrom([]int{1, 512, ChunkSize}).Draw(t, "unit")
	off = rapid.IntRange(0, len(m.content)/unit).Draw(t, "at") * unit
	return off, min(rapid.IntRange(0, 6*ChunkSize/unit).Draw(t, "units")*unit, len(m.content)-off)
}

func (m *viewModel) Write(t *rapid.T) {
	off, n := m.drawRange(t)
	p := noise(rapid.Uint64().Draw(t, "seed"), n)
	_, err := m.view.WriteAt(p, int64(off))
	must(t, err)
	copy(m.content[off:], p)
	m.unsynced = append(m.unsynced, slices.Clone(m.content))
}

func (m *viewModel) Zero(t *rapid.T) {
	off, n := m.drawRange(t)
	must(t, m.view.Zero(int64(off), int64(n)))
	clear(m.content[off : off+n])
	m.unsynced = append(m.unsynced, slices.Clone(m.content))
}

func (m *viewModel) Sync(t *rapid.T) {
	must(t, m.view.Sync())
	m.unsynced = [][]byte{slices.Clone(m.content)}
}

func (m *viewModel) Seal(t *rapid.T) {
	var err error
	m.next, err = m.view.Seal()
	must(t, err)
	m.sealed = slices.Clone(m.content)
}

// Store may fail before the root is recorded, or stop before Rebase.
func (m *viewModel) Store(t *rapid.T) {
	if m.sealed == nil {
		m.Seal(t)
	}
	tx := m.store.Begin()
	defer tx.Close()
	root, err := m.view.WriteSealed(tx)
	must(t, err)
	wantContent(t, m.store, root, m.sealed)
	steps := rapid.IntRange(0, 3).Draw(t, "steps")
	if steps > 0 {
		tx.SetState("vm", nil, []Root{root})
		must(t, tx.Commit())
		m.base, m.first = root, m.next
	}
	if steps > 1 {
		must(t, m.view.Rebase(root, m.next))
	}
}

func (m *viewModel) Reopen(t *rapid.T) {
	must(t, m.view.Close())
	m.unsynced = [][]byte{slices.Clone(m.content)}
	m.open(t)
}

// Crash cuts the power now, or during one of the syncs that Sync makes.
func (m *viewModel) Crash(t *rapid.T) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	after, remaining := m.dir+"x", rapid.IntRange(0, 3).Draw(t, "syncs")
	cut := func() {
		if remaining--; remaining == -1 {
			m.disk.cutPower(t, m.dir, after, func() bool { return random.IntN(2) == 0 })
		}
	}
	cut()
	m.disk.before = cut
	must(t, m.view.Close())
	m.disk.before = nil
	if remaining >= 0 {
		remaining, m.unsynced = 0, [][]byte{m.content}
		cut()
	}
	m.dir = after
	m.open(t)
	m.content = readView(t, m.view)
	for off := 0; off < len(m.content); off += 512 {
		end := min(off+512, len(m.content))
		if !slices.ContainsFunc(m.unsynced, func(c []byte) bool { return bytes.Equal(c[off:end], m.content[off:end]) }) {
			t.Fatalf("the sector at %d holds what it has not held since the last sync", off)
		}
	}
	m.unsynced = [][]byte{slices.Clone(m.content)}
}

func (m *viewModel) Check(t *rapid.T) {
	if !bytes.Equal(readView(t, m.view), m.content) {
		t.Fatalf("the view differs from the model")
	}
	wantReadAt(t, m.view, m.content)
}

func TestViewsMatchModel(t *testing.T) {
	disk, parent := newPlatter(), t.TempDir()
	s, err := open(t.TempDir(), func(f *os.File) error {
		if filepath.Ext(f.Name()) != overlaySuffix {
			return nil
		}
		return disk.sync(f)
	})
	must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		clear(disk.synced)
		must(t, os.RemoveAll(parent))
		size := rapid.SampledFrom([]int{100, ChunkSize, 20 * ChunkSize, 11*ChunkSize + 512}).Draw(t, "size")
		m := &viewModel{store: s, disk: disk, dir: filepath.Join(parent, "v"), content: noise(1, size)}
		_, m.base = keepBytes(t, s, "vm", m.content)
		m.unsynced = [][]byte{slices.Clone(m.content)}
		m.open(t)
		t.Repeat(rapid.StateMachineActions(m))
		must(t, m.view.Close())
	})
	must(t, s.Close())
}

func storeView(t tester, s *Store, v *View) Root {
	next, err := v.Seal()
	must(t, err)
	tx := s.Begin()
	defer tx.Close()
	root, err := v.WriteSealed(tx)
	must(t, err)
	tx.SetState("vm", nil, []Root{root})
	must(t, errors.Join(tx.Commit(), v.Rebase(root, next)))
	return root
}

func TestViewIsStoredWhileInUse(t *testing.T) {
	const writers, share = 3, 16 * ChunkSize
	s := openStore(t, t.TempDir())
	v, err := s.OpenView(Empty(writers*share), t.TempDir(), 0)
	must(t, err)
	want, done := make([]byte, writers*share), make(chan struct{})
	var group sync.WaitGroup
	for w := range int64(writers) {
		group.Go(func() {
			own, got, random := want[w*share:][:share], make([]byte, share), rand.New(rand.NewPCG(uint64(w), 0))
			for open := true; open; {
				off := random.Int64N(share - 5000)
				copy(own[off:], noise(random.Uint64(), 5000))
				_, writeErr := v.WriteAt(own[off:off+5000], w*share+off)
				_, readErr := v.ReadAt(got, w*share)
				if err := errors.Join(writeErr, readErr, v.Sync()); err != nil || !bytes.Equal(got, own) {
					t.Errorf("writer %d lost a write: %v", w, err)
					return
				}
				select {
				case <-done:
					open = false
				default:
				}
			}
		})
	}
	for range 15 {
		storeView(t, s, v)
		collect(t, s)
	}
	close(done)
	group.Wait()
	wantContent(t, s, storeView(t, s, v), want)
	must(t, v.Close())
}

func TestLargeSparseView(t *testing.T) {
	const size = 64 * gib
	s, dir := openStore(t, t.TempDir()), t.TempDir()
	v, err := s.OpenView(Empty(size), dir, 5)
	must(t, err)
	must(t, v.Zero(0, 2*gib))
	changed := []Extent{{8<<20 - ChunkSize, 2 * ChunkSize}, {3 * gib, ChunkSize}, {size - ChunkSize, ChunkSize}}
	for _, e := range changed {
		_, err := v.WriteAt(noise(1, int(e.Length)), e.Offset)
		must(t, err)
	}
	must(t, v.Close())
	v, err = s.OpenView(Empty(size), dir, 5)
	must(t, err)
	if v.dirty() != 2*gib+2*ChunkSize || diskUse(t, dir) > 8<<20 {
		t.Fatalf("%d bytes are dirty, and take %d", v.dirty(), diskUse(t, dir))
	}
	wantDiff(t, s, Empty(size), storeView(t, s, v), changed)
	if v.dirty() != 0 || diskUse(t, dir) != 0 {
		t.Fatalf("after Rebase %d bytes are dirty, and take %d", v.dirty(), diskUse(t, dir))
	}
	must(t, v.Close())
}

func TestViewSyncsOnlyWhatItMust(t *testing.T) {
	disk := newPlatter()
	s, err := open(t.TempDir(), disk.sync)
	must(t, err)
	v, err := s.OpenView(Empty(1<<20), t.TempDir(), 0)
	must(t, err)
	var counts []int
	for _, length := range []int{0, ChunkSize, ChunkSize, 0} {
		disk.syncs = 0
		_, err := v.WriteAt(noise(1, length), 0)
		must(t, errors.Join(err, v.Sync()))
		counts = append(counts, disk.syncs)
	}
	if fmt.Sprint(counts) != "[0 2 1 0]" {
		t.Fatalf("nothing, a new block, the same block and nothing took %v syncs", counts)
	}
	must(t, errors.Join(v.Close(), s.Close()))
}

func TestViewRefusesBadInput(t *testing.T) {
	s, dir := openStore(t, t.TempDir()), t.TempDir()
	v, err := s.OpenView(Empty(ChunkSize), dir, 0)
	must(t, err)
	for _, e := range []Extent{{-1, 1}, {0, -1}, {1, ChunkSize}, {ChunkSize + 1, 0}, {1, 1<<63 - 1}} {
		wantKind(t, v.Zero(e.Offset, e.Length), syscall.EINVAL)
	}
	wantKind(t, v.Rebase(Empty(1), 0), syscall.EINVAL)
	wantKind(t, v.Rebase(Empty(ChunkSize), 1), syscall.EINVAL)
	must(t, errors.Join(v.Zero(0, 1), v.Close(), v.Close()))
	wantKind(t, v.Zero(0, 1), syscall.EBADF)
	_, err = s.OpenView(Empty(2*ChunkSize), dir, 0)
	wantKind(t, err, syscall.EINVAL)
}
