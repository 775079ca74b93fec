// Package pack keeps bytes in numbered, append-only files. A pack has no
// structure of its own: the index says what lies where. A pack is never
// appended to after a restart, so a torn tail is only wasted space.
package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
)

const (
	// MaxSize bounds a pack, and with it the room that GC needs to rewrite one.
	MaxSize = 16 << 20

	suffix     = ".pack"
	maxReaders = 1024

	// An append this large goes to disk at once, so that the sync finds little
	// left to do. A stream does not: it is synced all along, and whatever else
	// is synced meanwhile would wait for those bytes too.
	eagerSize = 512 << 10
)

// A Set is the packs of one folder. It is safe for concurrent use.
type Set struct {
	dir      string
	syncFile durable.SyncFunc

	mu       sync.Mutex
	next     uint32
	active   *os.File // pack number next-1, or nil
	size     int64    // of active
	dirty    bool     // active has unsynced bytes
	streamed bool     // active has bytes that are not worth caching
	finished []finishedPack
	created  bool // the folder has unsynced names

	syncMu  sync.Mutex
	syncErr error

	readersMu sync.RWMutex
	readers   map[uint32]*os.File // nil once closed
}

type finishedPack struct {
	file     *os.File
	streamed bool
}

// Open opens the packs in dir, which it makes if need be.
func Open(dir string, syncFile durable.SyncFunc) (*Set, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	s := &Set{dir: dir, syncFile: syncFile, next: 1, readers: map[uint32]*os.File{}}
	sizes, err := s.Sizes()
	for id := range sizes {
		s.next = max(s.next, id+1)
	}
	return s, err
}

// Path returns the name of a pack in dir.
func Path(dir string, id uint32) string { return filepath.Join(dir, fmt.Sprintf("%08d%s", id, suffix)) }

func (s *Set) path(id uint32) string { return Path(s.dir, id) }

// SyncAll makes the packs of a closed set durable, and returns their lengths.
func SyncAll(dir string) (map[uint32]int64, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	sizes, err := (&Set{dir: dir}).Sizes()
	for id := range sizes {
		err = errors.Join(err, durable.SyncPath(Path(dir, id)))
	}
	return sizes, errors.Join(err, durable.SyncDir(dir))
}

// Sizes returns the length of each pack.
func (s *Set) Sizes() (map[uint32]int64, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	sizes := make(map[uint32]int64, len(entries))
	for _, entry := range entries {
		number, isPack := strings.CutSuffix(entry.Name(), suffix)
		id, err := strconv.ParseUint(number, 10, 32)
		if !isPack || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		sizes[uint32(id)] = info.Size()
	}
	return sizes, nil
}

// Append writes data to one pack. It can be read at once, and is durable after Sync.
// A pack with streamed data leaves the kernel's cache once it is full and synced.
func (s *Set) Append(data []byte, streamed bool) (id, offset uint32, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size+int64(len(data)) > MaxSize {
		s.finish()
	}
	if s.active == nil {
		f, err := os.OpenFile(s.path(s.next), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return 0, 0, err
		}
		s.active, s.created = f, true
		s.next++
	}
	start := s.size
	if _, err := s.active.WriteAt(data, start); err != nil {
		return 0, 0, err
	}
	if len(data) >= eagerSize && !streamed {
		startWriting(s.active)
	}
	s.size += int64(len(data))
	s.dirty, s.streamed = true, s.streamed || streamed
	return s.next - 1, uint32(start), nil
}

// startWriting is only a hint: Sync reports the errors.
func startWriting(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// Finish ends the active pack. Packs below the returned number never grow again.
func (s *Set) Finish() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finish()
	return s.next
}

func (s *Set) finish() {
	if s.active != nil {
		s.finished = append(s.finished, finishedPack{s.active, s.streamed})
	}
	s.active, s.size, s.dirty, s.streamed = nil, 0, false, false
}

// Sync makes all earlier appends durable. A failure is final, since the kernel
// may have dropped the pages and would report success the next time.
func (s *Set) Sync() error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	s.mu.Lock()
	finished, active, dirty, created := s.finished, s.active, s.dirty, s.created
	s.finished, s.dirty, s.created = nil, false, false
	s.mu.Unlock()

	for _, p := range finished {
		startWriting(p.file)
	}
	if dirty && len(finished) > 0 {
		startWriting(active)
	}
	var err error
	for _, p := range finished {
		if err = errors.Join(err, s.syncFile(p.file)); p.streamed {
			_ = unix.Fadvise(int(p.file.Fd()), 0, 0, unix.FADV_DONTNEED) // only a hint
		}
		err = errors.Join(err, p.file.Close())
	}
	if dirty {
		err = errors.Join(err, s.syncFile(active))
	}
	if created {
		err = errors.Join(err, durable.SyncDir(s.dir))
	}
	if err != nil && s.syncErr == nil {
		s.syncErr = fault.Errorf(syscall.EIO, "the store takes no more changes until it is opened again, because a sync failed: %w", err)
	}
	return s.syncErr
}

// ReadAt is like io.ReaderAt, for one pack.
func (s *Set) ReadAt(p []byte, id, offset uint32) (int, error) {
	for {
		f, err := s.reader(id)
		if err != nil {
			return 0, err
		}
		// The file is closed under us when it is evicted or removed.
		if n, err := f.ReadAt(p, int64(offset)); !errors.Is(err, os.ErrClosed) {
			return n, err
		}
	}
}

func (s *Set) reader(id uint32) (*os.File, error) {
	s.readersMu.RLock()
	f := s.readers[id]
	s.readersMu.RUnlock()
	if f != nil {
		return f, nil
	}
	s.readersMu.Lock()
	defer s.readersMu.Unlock()
	if s.readers == nil {
		return nil, fault.Closed("store")
	}
	if f := s.readers[id]; f != nil {
		return f, nil
	}
	for other := range s.readers {
		if len(s.readers) < maxReaders {
			break
		}
		s.closeReader(other)
	}
	f, err := os.Open(s.path(id))
	if err == nil {
		s.readers[id] = f
	}
	return f, err
}

func (s *Set) closeReader(id uint32) {
	if f := s.readers[id]; f != nil {
		_ = f.Close() // It was only read.
		delete(s.readers, id)
	}
}

// Remove deletes a finished pack.
func (s *Set) Remove(id uint32) error {
	err := os.Remove(s.path(id))
	s.readersMu.Lock()
	defer s.readersMu.Unlock()
	s.closeReader(id)
	return err
}

// Close syncs and closes the packs. No Append may follow.
func (s *Set) Close() error {
	s.Finish()
	err := s.Sync()
	s.readersMu.Lock()
	defer s.readersMu.Unlock()
	for id := range s.readers {
		s.closeReader(id)
	}
	s.readers = nil
	return err
}
