package vmfiles

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs/fuse"
	"harness/vmm"
)

const (
	// A window is read whole once it has had so many reads.
	windowSize  = 1 << 20
	windowReads = 3
	// windowTime is how long further reads of it count as part of that.
	windowTime = 5 * time.Second
	// A restore reads about so much beyond its working set, from all over.
	restoreBytes = 4 << 20
	// mostReadingAhead bounds the threads that guests can keep waiting.
	mostReadingAhead = 32
)

// A sweep notices guests going through much of a memory file, and has the host
// read ahead of them.
//
// When a guest reads a page that the host has not cached, KVM fetches it as if for
// a write, so the VMM gets a private copy. The mount's own read-ahead is too small
// to keep such waits rare.
type sweep struct {
	size      int64
	readAhead func(vmm.Extent) (started bool)

	mu      sync.Mutex
	ignored int64 // how many bytes more count as part of the restore
	windows map[int64]window
}

type window struct {
	reads int
	until time.Time // of its reading ahead
}

func newSweep(size int64, prefetched []vmm.Extent, readAhead func(vmm.Extent) bool) *sweep {
	ignored := int64(restoreBytes)
	for _, extent := range prefetched {
		ignored += extent.Length
	}
	// What is read ahead must not pass for a working set either.
	return &sweep{size: size, readAhead: readAhead, ignored: max(ignored, firstPages*vmm.PageSize), windows: map[int64]window{}}
}

// note is told of each read that the host's cache could not answer.
func (s *sweep) note(offset, length int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ignored > 0 {
		s.ignored -= length
		return
	}
	start := offset / windowSize * windowSize
	w := s.windows[start]
	if start >= s.size || now.Before(w.until) {
		return
	}
	w.reads++
	if w.reads >= windowReads && s.readAhead(vmm.Extent{Offset: start, Length: min(windowSize, s.size-start)}) {
		w = window{until: now.Add(windowTime)}
	}
	s.windows[start] = w
}

func (f *Files) startReadingAhead(name string, part vmm.Extent) bool {
	if f.readingAhead.Add(1) > mostReadingAhead {
		f.readingAhead.Add(-1)
		return false
	}
	go func() {
		defer f.readingAhead.Add(-1)
		f.readAhead(name, part)
	}()
	return true
}

// readAhead asks the host to cache a part of a file. It is only advice, so it
// reports no error. A guest that outruns it is not waited for.
func (f *Files) readAhead(name string, part vmm.Extent) {
	// Linux reads no more than this for one piece of advice.
	const most = 128 << 10
	_ = fuse.WithoutDevices(context.Background(), func() error {
		fd, err := unix.Open(filepath.Join(f.dir, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		for at := int64(0); at < part.Length; at += most {
			_ = unix.Fadvise(fd, part.Offset+at, min(most, part.Length-at), unix.FADV_WILLNEED)
		}
		return unix.Close(fd)
	})
}
