package conformance

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/vmm"
)

// An image is a sparse file in memory, which counts what is done to it. Pages
// are replaced and never changed, so clones share them.
type image struct {
	size    int64
	caching fs.Caching

	mu    sync.Mutex
	pages map[int64][]byte // by offset; zeros are left out

	full                              atomic.Bool
	bytesRead, zeroed, syncs, refused atomic.Int64
}

func newImage(size int64, caching fs.Caching) *image {
	return &image{size: size, caching: caching, pages: map[int64][]byte{}}
}

func (i *image) clone() *image {
	i.mu.Lock()
	defer i.mu.Unlock()
	return &image{size: i.size, caching: i.caching, pages: maps.Clone(i.pages)}
}

// eachPage cuts p, which lies at off, where pages end.
func eachPage(p []byte, off int64, visit func(page int64, within int, part []byte)) {
	for len(p) > 0 {
		within := int(off % vmm.PageSize)
		n := min(len(p), vmm.PageSize-within)
		visit(off-int64(within), within, p[:n])
		p, off = p[n:], off+int64(n)
	}
}

func (i *image) ReadAt(p []byte, off int64) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	eachPage(p, off, func(page int64, within int, part []byte) {
		if data, ok := i.pages[page]; ok {
			copy(part, data[within:])
		} else {
			clear(part)
		}
	})
	return len(p), nil
}

func (i *image) store(p []byte, off int64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var zeros [vmm.PageSize]byte
	eachPage(p, off, func(page int64, within int, part []byte) {
		data := make([]byte, vmm.PageSize)
		copy(data, i.pages[page])
		copy(data[within:], part)
		if bytes.Equal(data, zeros[:]) {
			delete(i.pages, page)
		} else {
			i.pages[page] = data
		}
	})
}

// share takes whole pages from an image that no longer changes.
func (i *image) share(from *image, e vmm.Extent) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for page := e.Offset; page < e.Offset+e.Length; page += vmm.PageSize {
		if data, ok := from.pages[page]; ok {
			i.pages[page] = data
		} else {
			delete(i.pages, page)
		}
	}
}

func (i *image) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFREG | 0o600, Nlink: 1, Size: i.size, Caching: i.caching}, nil
}

func (i *image) Open(context.Context, int) (fs.Handle, error) { return i, nil }
func (i *image) Close() error                                 { return nil }

func (i *image) Read(_ context.Context, p []byte, off int64) (int, error) {
	p = p[:max(0, min(int64(len(p)), i.size-off))]
	i.bytesRead.Add(int64(len(p)))
	return i.ReadAt(p, off)
}

func (i *image) Write(_ context.Context, p []byte, off int64) (int, error) {
	switch {
	case i.caching == fs.Frozen:
		i.refused.Add(1)
		return 0, syscall.EROFS
	case i.full.Load() || off+int64(len(p)) > i.size:
		i.refused.Add(1)
		return 0, syscall.ENOSPC
	}
	i.store(p, off)
	return len(p), nil
}

func (i *image) Allocate(_ context.Context, mode uint32, off, size int64) error {
	if mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) != 0 {
		i.store(make([]byte, size), off)
		i.zeroed.Add(size)
	}
	return nil
}

func (i *image) Sync(context.Context) error {
	i.syncs.Add(1)
	return nil
}

// A sink is a vmm.Sink.
type sink struct {
	*image
	path    string
	written []vmm.Extent
}

func (s *sink) Path() string                                 { return s.path }
func (s *sink) Open(context.Context, int) (fs.Handle, error) { return s, nil }

// SetAttr lets a VMM set the size that the sink has already.
func (s *sink) SetAttr(_ context.Context, change fs.Change) error {
	if change.Size != nil && *change.Size != s.size {
		return syscall.EPERM
	}
	return nil
}

func (s *sink) Write(ctx context.Context, p []byte, off int64) (int, error) {
	n, err := s.image.Write(ctx, p, off)
	if n > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.written = append(s.written, vmm.Extent{Offset: off, Length: int64(n)})
	}
	return n, err
}

func (s *sink) Written() []vmm.Extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.written, func(a, b vmm.Extent) int { return int(a.Offset - b.Offset) })
	var merged []vmm.Extent
	for _, e := range s.written {
		if last := len(merged) - 1; last >= 0 && e.Offset <= merged[last].Offset+merged[last].Length {
			merged[last].Length = max(merged[last].Length, e.Offset+e.Length-merged[last].Offset)
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}

func (s *sink) Reset() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = nil
	clear(s.pages)
	return nil
}
