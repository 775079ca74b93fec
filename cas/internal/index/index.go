// Package index is the store's key-value database: Badger, set up so that every
// write is durable, memory stays small, and the disk is never full
// under it. Values are small, so Badger's value log stays empty.
package index

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/cas/internal/space"
)

// A DB is safe for concurrent use, also with Close.
type DB struct {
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
}

// Open opens or makes the database in dir. The caller has locked dir.
func Open(dir string, guard *space.Guard) (*DB, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := guard.Ensure(0); err != nil {
		return nil, err
	}
	if err := errors.Join(durable.MkdirAll(dir), removeEmptyLogs(dir)); err != nil {
		return nil, err
	}
	opts := badger.DefaultOptions(dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithBypassLockGuard(true).
		WithDetectConflicts(false).
		WithSyncWrites(true).
		WithMemTableSize(8 << 20).
		WithNumMemtables(1).
		WithNumCompactors(2).
		WithValueLogFileSize(1 << 20).
		WithBlockSize(2 << 10).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead)
	opts.TableSizeMultiplier = 1 // A compaction builds several tables in memory at once.
	if err := verifyFiles(opts); err != nil {
		return nil, err
	}
	// With versions of our own, a lookup does not go through Badger's oracle.
	db, err := badger.OpenManaged(opts)
	if err != nil {
		return nil, fault.Errorf(syscall.EIO, "the store's index in %s cannot be opened: %w", dir, err)
	}
	d := &DB{dir: dir, guard: guard, db: db, version: db.MaxVersion(), closing: make(chan struct{}), trimDue: make(chan struct{}, 1)}
	d.callers.Go(d.trimWhenUsed)
	return d, nil
}

// Badger empties a log before unlinking it, and makes one before sizing it. It
// then refuses to open after a crash between the two steps.
func removeEmptyLogs(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		info, err := entry.Info()
		if err == nil && info.Size() == 0 {
			err = os.Remove(filepath.Join(dir, entry.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	// Closing writes a table. Without room for it, the log is replayed next time.
	if err := d.guard.Ensure(0); err != nil {
		return err
	}
	return d.db.Close()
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
