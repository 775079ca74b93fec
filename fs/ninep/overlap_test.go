package ninep

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/fs"
)

const mebibyte = 1 << 20

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Runs of reads and writes on two handles, long enough to overlap, act as if each were done at once.
func TestLongRunsMatchAModel(t *testing.T) {
	dir, source := t.TempDir(), noise(1, 12*mebibyte)
	root := openLocal(t, dir)
	root.Uncached = true
	file := Root(fixed(clientOf(t, root))).at("file")
	rapid.Check(t, func(t *rapid.T) {
		check(t, os.WriteFile(filepath.Join(dir, "file"), source[:5*mebibyte], 0o600))
		model := slices.Clone(source[:5*mebibyte])
		handles := []*handle{mustOpen(t, file, syscall.O_RDWR), mustOpen(t, file, syscall.O_RDWR)}
		for range rapid.IntRange(1, 3).Draw(t, "runs") {
			h, writing := handles[rapid.IntRange(0, 1).Draw(t, "handle")], rapid.Bool().Draw(t, "writing")
			off, step := rapid.IntRange(0, 3*mebibyte).Draw(t, "offset"), rapid.SampledFrom([]int{50_000, 128 << 10, mebibyte}).Draw(t, "step")
			data := source[rapid.IntRange(0, mebibyte).Draw(t, "from"):][:rapid.IntRange(longRun-step, 3*longRun).Draw(t, "length")]
			for piece := range slices.Chunk(data, step) {
				if writing {
					_, err := h.WriteLater(t.Context(), piece, int64(off))
					check(t, err)
					model = append(model, make([]byte, max(0, off+len(piece)-len(model)))...)
					copy(model[off:], piece)
				} else {
					got := make([]byte, len(piece))
					n, err := h.Read(t.Context(), got, int64(off))
					if err != nil || !bytes.Equal(got[:n], model[min(off, len(model)):min(off+len(piece), len(model))]) {
						t.Fatalf("at %d, read %d other bytes: %v", off, n, err)
					}
				}
				off += len(piece)
			}
		}
		for _, h := range handles {
			check(t, h.Flush(t.Context()))
			check(t, h.Close())
		}
		if got, _ := os.ReadFile(filepath.Join(dir, "file")); !bytes.Equal(got, model) {
			t.Fatalf("the file has %d bytes that differ from the model's %d", len(got), len(model))
		}
	})
}

func TestWhatWasReadAheadGoesWhenTheFileChanges(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "file"), noise(1, 6*mebibyte), 0o600))
	c := clientOf(t, openLocal(t, dir))
	h, got := mustOpen(t, Root(fixed(c)).at("file"), syscall.O_RDONLY), make([]byte, mebibyte)
	for at := range int64(3) {
		_, err := h.Read(t.Context(), got, at*mebibyte)
		check(t, err)
	}
	h.ahead.fetching.Wait()
	changed := noise(2, 7*mebibyte)
	check(t, os.WriteFile(filepath.Join(dir, "file"), changed, 0o600))
	c.Invalidate()
	if _, err := h.Read(t.Context(), got, 3*mebibyte); err != nil || !bytes.Equal(got, changed[3*mebibyte:4*mebibyte]) {
		t.Fatalf("read the old content: %v", err)
	}
}

// A crampedFile takes no byte beyond its room.
type crampedFile struct {
	fs.Handle
	room int64
}

func (f crampedFile) Write(_ context.Context, p []byte, off int64) (int, error) {
	if fits := max(0, f.room-off); fits < int64(len(p)) {
		return int(fits), syscall.ENOSPC
	}
	return len(p), nil
}

type crampedRoot struct{ fs.Dir }

func (r crampedRoot) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	node, opened, err := r.Dir.(fs.Creator).Create(ctx, name, flags, perm)
	return node, crampedFile{opened, 3*mebibyte + 1}, err
}

func TestADeferredFailureIsReported(t *testing.T) {
	root := Root(fixed(clientOf(t, crampedRoot{openLocal(t, t.TempDir())})))
	_, opened, err := root.Create(t.Context(), "file", syscall.O_WRONLY, 0o600)
	check(t, err)
	h := opened.(*handle)
	for at := range int64(4) {
		_, err := h.WriteLater(t.Context(), make([]byte, mebibyte), at*mebibyte)
		check(t, err)
	}
	for range 2 {
		wantKind(t, "every close", h.Flush(t.Context()), syscall.ENOSPC)
	}
	_, err = h.WriteLater(t.Context(), []byte("x"), 0)
	wantKind(t, "the next write", err, syscall.ENOSPC)
	_, err = h.WriteLater(t.Context(), []byte("x"), 0)
	check(t, err)
	wantKind(t, "a close after the write was repeated", h.Flush(t.Context()), syscall.ENOSPC)
	wantKind(t, "fsync", h.Sync(t.Context()), syscall.ENOSPC)
	check(t, h.Flush(t.Context()))
}

// A wrappingRoot has wrap stand in for each file that is created.
type wrappingRoot struct {
	fs.Dir
	wrap func(fullHandle) fs.Handle
}

type fullHandle interface {
	fs.Handle
	fs.Writer
	fs.Node
}

func (r wrappingRoot) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	node, opened, err := r.Dir.(fs.Creator).Create(ctx, name, flags, perm)
	if err != nil {
		return nil, nil, err
	}
	return node, r.wrap(opened.(fullHandle)), nil
}

// A timelessFile has all its edits in one tick of the clock.
type timelessFile struct{ fullHandle }

func (f timelessFile) Stat(ctx context.Context) (fs.Attr, error) {
	attr, err := f.fullHandle.Stat(ctx)
	attr.Mtime, attr.Ctime = time.Unix(1, 0), time.Unix(1, 0)
	return attr, err
}

func TestWhatWasReadAheadGoesWithTheClientsOwnEdit(t *testing.T) {
	root := Root(fixed(clientOf(t, wrappingRoot{openLocal(t, t.TempDir()), func(h fullHandle) fs.Handle { return timelessFile{h} }})))
	_, opened, err := root.Create(t.Context(), "file", syscall.O_RDWR, 0o600)
	check(t, err)
	h, got, changed := opened.(*handle), make([]byte, mebibyte), noise(2, mebibyte)
	_, err = h.Write(t.Context(), noise(1, 6*mebibyte), 0)
	check(t, err)
	for at := range int64(3) {
		_, err := h.Read(t.Context(), got, at*mebibyte)
		check(t, err)
	}
	h.ahead.fetching.Wait()
	_, err = mustOpen(t, root.at("file"), syscall.O_WRONLY).Write(t.Context(), changed, 3*mebibyte)
	check(t, err)
	if _, err := h.Read(t.Context(), got, 3*mebibyte); err != nil || !bytes.Equal(got, changed) {
		t.Fatalf("read the old content: %v", err)
	}
}

// A pausedFile takes deferred writes only once it is woken.
type pausedFile struct {
	fullHandle
	woken context.Context
}

func (f pausedFile) Write(ctx context.Context, p []byte, off int64) (int, error) {
	if off >= longRun {
		<-f.woken.Done()
	}
	return f.fullHandle.Write(ctx, p, off)
}

func TestFlushWakesAGuestOnlyForWritesThatItLacks(t *testing.T) {
	woken, wake := context.WithCancel(t.Context())
	defer wake()
	c := clientOf(t, wrappingRoot{openLocal(t, t.TempDir()), func(h fullHandle) fs.Handle { return pausedFile{h, woken} }})
	onUse := func() {}
	_, opened, err := Root(func(context.Context) (*Client, func(), error) {
		onUse()
		return c, func() {}, nil
	}).Create(t.Context(), "file", syscall.O_WRONLY, 0o600)
	check(t, err)
	h := opened.(*handle)
	for at := range int64(3) {
		_, err := h.WriteLater(t.Context(), make([]byte, mebibyte), at*mebibyte)
		check(t, err)
	}
	onUse = wake
	check(t, h.Flush(t.Context()))
	onUse = func() { t.Error("the guest was woken for nothing") }
	check(t, h.Flush(t.Context()))
}
