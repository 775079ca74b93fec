// Package cas stores files as Merkle trees of 4 KiB chunks, and their history
// as commits, refs and repos. A View makes a tree writable.
//
// What Tx.Commit or View.Sync has acknowledged survives a power loss. No stored
// byte is returned unless it matches its hash. A full disk is ENOSPC, and
// deleting and GC go on working. An error's kind is a wrapped syscall.Errno.
// Everything is safe for concurrent use. docs/store.md has the format.
package cas

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"harness/cas/internal/durable"
	"harness/cas/internal/index"
	"harness/cas/internal/object"
	"harness/cas/internal/overlay"
	"harness/cas/internal/pack"
	"harness/cas/internal/space"
)

// A Store is one folder of chunks and history, open in one process.
type Store struct {
	dir      string
	syncFile durable.SyncFunc
	guard    *space.Guard
	db       *index.DB
	objects  *object.Store

	nodes   nodeCache
	buffers sync.Pool // of *[ChunkSize]byte
	pins    pins
	freezer overlay.Freezer

	source  atomic.Pointer[Source] // of the chunks that a clone lacks
	fetches singleflight.Group

	// historyMu orders the changes to repos and commit records.
	historyMu sync.Mutex
	recordsMu sync.RWMutex // taken after historyMu, by GC while it deletes commit records
	changes   atomic.Uint64

	// A pass over the store takes memory, so only one of each kind runs at a time.
	gcLock    chanLock
	usageLock chanLock

	closing   context.Context
	closeOnce func() error
}

// Stats counts what a store holds, garbage included.
type Stats struct {
	Chunks int64 // distinct chunks
	Stored int64 // bytes of chunks and nodes, as stored
}

// Open opens the store in dir, or makes one, and migrates one of format 1. It
// returns EBUSY if the store is open elsewhere, and ENOTSUP if its format is
// unknown. If it has lost anything that it acknowledged, short of bytes within a
// pack, Open changes nothing and returns EIO with the name of a file.
func Open(dir string) (*Store, error) { return open(dir, durable.SyncData) }

func open(dir string, syncFile durable.SyncFunc) (_ *Store, err error) {
	var closers []func() error
	closeAll := func() (err error) {
		for i := len(closers) - 1; i >= 0; i-- {
			err = errors.Join(err, closers[i]())
		}
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, closeAll())
		}
	}()

	unlock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	closers = append(closers, unlock)
	in, err := inspect(dir)
	if err != nil {
		return nil, err
	}
	if in.fault != nil {
		return nil, in.fault
	}
	s := &Store{dir: dir, syncFile: syncFile, gcLock: make(chanLock, 1), usageLock: make(chanLock, 1)}
	s.buffers.New = func() any { return new([ChunkSize]byte) }
	s.pins.init()
	if s.guard, err = space.Open(dir); err != nil {
		return nil, err
	}
	closers = append(closers, s.guard.Close)
	if s.db, err = s.openIndex(in); err != nil {
		return nil, err
	}
	closers = append(closers, s.db.Close)
	packs, err := pack.Open(filepath.Join(dir, packFolder), syncFile)
	if err != nil {
		return nil, err
	}
	closers = append(closers, packs.Close)
	if s.objects, err = object.Open(dir, s.db, packs, s.guard); err != nil {
		return nil, err
	}
	s.guard.Refill()

	closing, cancel := context.WithCancel(context.Background())
	s.closing = closing
	go s.objects.LoadFilter(closing) // The index waits for it at Close.
	s.closeOnce = sync.OnceValue(func() error {
		cancel()
		s.gcLock <- struct{}{}
		s.usageLock <- struct{}{}
		s.objects.Stop()
		return closeAll()
	})
	return s, nil
}

func (s *Store) openIndex(in *inspection) (*index.DB, error) {
	// On a full disk, even the format of a migration must come out of the reserve.
	if err := s.guard.Ensure(0); err != nil {
		return nil, err
	}
	if err := in.stamp(); err != nil {
		return nil, err
	}
	if !in.index.IsNew() && !in.index.HasJournal() {
		packKeys, err := object.AdoptPacks(filepath.Join(s.dir, packFolder))
		if err == nil {
			in.index, err = in.index.Adopt(s.guard, packKeys)
		}
		if err != nil {
			return nil, err
		}
	}
	return in.index.Open(s.guard, s.syncFile)
}

// Close ends any GC, Check or Usage, and closes the store. What no Tx has
// committed may be lost. Close the views first.
func (s *Store) Close() error { return s.closeOnce() }

// Stats takes constant time.
func (s *Store) Stats() Stats {
	totals := s.objects.Totals()
	return Stats{Chunks: totals.Chunks, Stored: totals.Bytes}
}
