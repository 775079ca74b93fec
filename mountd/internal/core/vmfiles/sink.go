package vmfiles

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"syscall"

	"harness/fs"
	"harness/vmm"
)

// A sink takes a VMM's dump of changed memory. Seeing each write is exact,
// where the holes of an ordinary file need not be. It is its own handle.
type sink struct {
	path     string
	size     int64
	spillDir string

	mu       sync.RWMutex
	spill    *os.File // has no name, and is made at the first write
	written  []vmm.Extent
	detached bool
}

func (s *sink) Stat(context.Context) (fs.Attr, error) { return fileAttr(s.size, fs.Direct), nil }

func (s *sink) Open(context.Context, int) (fs.Handle, error) { return s, nil }

func (s *sink) Close() error { return nil }

// SetAttr lets a VMM set the size that the file already has.
func (s *sink) SetAttr(_ context.Context, change fs.Change) error {
	if change.Size != nil && *change.Size != s.size {
		return syscall.EPERM
	}
	return nil
}

// Sync does nothing: a dump matters only until it is stored.
func (s *sink) Sync(context.Context) error { return nil }

func (s *sink) Read(context.Context, []byte, int64) (int, error) { return 0, syscall.EPERM }

func (s *sink) Write(_ context.Context, p []byte, off int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.detached || off+int64(len(p)) > s.size {
		return 0, syscall.EFBIG
	}
	if s.spill == nil {
		spill, err := os.CreateTemp(s.spillDir, "sink")
		if err != nil {
			return 0, err
		}
		_ = os.Remove(spill.Name())
		s.spill = spill
	}
	n, err := s.spill.WriteAt(p, off)
	if n > 0 {
		s.written = append(s.written, vmm.Extent{Offset: off, Length: int64(n)})
	}
	if int64(len(s.written)) > s.size/vmm.PageSize {
		if s.merge(); int64(len(s.written)) > s.size/vmm.PageSize*3/4 {
			return 0, syscall.EINVAL // whole pages cannot be that scattered
		}
	}
	return n, err
}

func (s *sink) Path() string { return s.path }

func (s *sink) ReadAt(p []byte, off int64) (int, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.spill.ReadAt(p, off)
}

func (s *sink) Written() []vmm.Extent {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.merge()
	return slices.Clone(s.written)
}

func (s *sink) merge() {
	slices.SortFunc(s.written, func(a, b vmm.Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	merged := s.written[:0]
	for _, next := range s.written {
		if last := len(merged) - 1; last >= 0 && next.Offset <= merged[last].Offset+merged[last].Length {
			merged[last].Length = max(merged[last].Length, next.Offset+next.Length-merged[last].Offset)
		} else {
			merged = append(merged, next)
		}
	}
	s.written = merged
}

func (s *sink) Reset() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	spill := s.spill
	if s.spill, s.written = nil, nil; spill != nil {
		return spill.Close()
	}
	return nil
}

func (s *sink) detach() {
	s.mu.Lock()
	s.detached = true
	s.mu.Unlock()
	_ = s.Reset()
}
