// Package index is the store's key-value database: Badger, set up so that every
// write is durable, memory stays small, and the disk is never full
// under it. Values are small, so Badger's value log stays empty. A journal beside it
// tells when Badger has lost a write, and has what the packs cannot give back.
package index

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/cas/internal/journal"
	"harness/cas/internal/space"
)

// A DB is safe for concurrent use, also with Close.
type DB struct {
	store string // the folder of dir and of the journal
	dir   string
	guard *space.Guard

	mu      sync.Mutex
	closed  bool
	callers sync.WaitGroup // Badger unmaps its files under a caller when closed
	closing chan struct{}
	used    atomic.Bool // since the last trim
	gets    atomic.Uint64
	trimDue chan struct{}
	db      *badger.DB

	writeMu   sync.Mutex
	version   uint64
	snapshots int
	writeErr  error
	names     folderWatch

	id            journal.ID
	syncFile      durable.SyncFunc
	journal       *journal.Writer // nil during Adopt
	rosterVersion uint64
}

func (d *DB) enter() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return fault.Closed("store")
	}
	d.callers.Add(1)
	d.used.Store(true)
	return nil
}

// Close waits for the calls in progress.
func (d *DB) Close() error {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	close(d.closing)
	d.callers.Wait()
	if d.journal != nil {
		defer d.journal.Close() // all of it is synced
	}
	// Closing writes a table. Without room for it, the log is replayed next time.
	if err := d.guard.Ensure(0); err != nil {
		return err
	}
	var err error
	if d.journal != nil && d.writeErr == nil && d.rosterVersion != d.version {
		err = d.writeRoster() // It will tell if the journal loses its end.
	}
	return errors.Join(err, d.db.Close())
}

// Get appends the newest value of key to buf.
func (d *DB) Get(key, buf []byte) (value []byte, found bool, err error) {
	if err := d.enter(); err != nil {
		return nil, false, err
	}
	defer d.callers.Done()
	defer catchDamage(d.dir, &err)
	d.countGet()
	txn := d.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, false, nil
	}
	if err == nil {
		err = item.Value(func(stored []byte) error {
			value = append(buf, stored...)
			return nil
		})
	}
	return value, err == nil, err
}

// Compact merges the tables, which drops deleted keys. It does nothing when
// the disk has no room for that.
func (d *DB) Compact() error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	if err := d.guard.Admit(d.dir, d.tableBytes()); errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	defer d.trim()
	return d.db.Flatten(1)
}

func (d *DB) tableBytes() (total int64) {
	for _, level := range d.db.Levels() {
		total += level.Size
	}
	return total
}
