package index

import (
	"errors"
	"math"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"

	"harness/cas/internal/fault"
	"harness/cas/internal/journal"
)

const (
	// MaxValue keeps values under Badger's threshold for its value log.
	MaxValue = 1<<20 - 1<<10

	// BatchSize is how many small changes go comfortably into one Write.
	BatchSize = 4096

	// LoadSize is how many one Load takes with a single sync.
	LoadSize = 3 * BatchSize
)

// A Change sets a key, or deletes it.
type Change = journal.Change

// Every Write sets this key. Without it a compaction could drop all of a write
// that only deletes, and the index would seem to have lost its version.
const versionKey = "v"

// Write applies all of the changes, durably, or none. Of two changes to one key
// the later wins.
func (d *DB) Write(changes []Change) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	txn := d.db.NewTransactionAt(math.MaxUint64, true)
	defer txn.Discard()
	for _, change := range changes {
		if err := stage(txn, change); err != nil {
			return err
		}
	}
	if err := stage(txn, Change{Key: []byte(versionKey)}); err != nil {
		return err
	}
	return d.apply(1, changes, func(version uint64) error { return txn.CommitAt(version, nil) })
}

// WriteAll is Write for any number of changes, and so is not atomic.
func (d *DB) WriteAll(changes []Change) error {
	for _, batch := range journal.Batches(changes, BatchSize, MaxValue/2) {
		if err := d.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

// Load sets keys to small values, durably and in order, but not atomically: a
// crash may leave only the first few. If so, the key of last has an empty value.
// It takes half the time of Write if the keys are sorted.
func (d *DB) Load(changes []Change, last Change) error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	return d.apply(2, changes, func(version uint64) error {
		loader := d.db.NewKVLoader(1)
		err := loader.Set(&pb.KV{Key: last.Key, Version: version})
		for _, change := range changes {
			if err == nil {
				err = loader.Set(&pb.KV{Key: change.Key, Value: change.Value, Version: version})
			}
		}
		if err == nil {
			err = loader.Set(&pb.KV{Key: last.Key, Value: last.Value, Version: version + 1})
		}
		return errors.Join(err, loader.Finish())
	})
}

// apply runs a write that uses so many versions, from the one that it is given.
func (d *DB) apply(versions uint64, changes []Change, write func(version uint64) error) error {
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if d.writeErr != nil {
		return d.writeErr
	}
	if err := d.guard.Ensure(0); err != nil {
		return err
	}
	err := write(d.version + 1)
	if err == nil {
		err = d.names.sync(d.dir)
	}
	if err != nil {
		return d.fail(err)
	}
	d.version += versions
	if d.snapshots == 0 {
		d.db.SetDiscardTs(d.version)
	}
	if err := d.record(changes); err != nil {
		return d.fail(err)
	}
	if d.journal != nil && d.journal.Overgrown() {
		_ = d.compactJournal() // This write is safe. If later ones are not, they will say so.
	}
	return nil
}

func (d *DB) fail(cause error) error {
	d.writeErr = fault.Errorf(syscall.EIO, "the store takes no more changes until it is opened again, because its index failed: %w", cause)
	return d.writeErr
}

func stage(txn *badger.Txn, change Change) (err error) {
	switch {
	case len(change.Value) > MaxValue:
		return fault.Errorf(syscall.E2BIG, "a record of %d bytes is over the store's limit of %d", len(change.Value), MaxValue)
	case change.Delete:
		err = txn.Delete(change.Key)
	default:
		err = txn.Set(change.Key, change.Value)
	}
	if err != nil {
		return fault.Errorf(syscall.E2BIG, "the change is too large for the store to make at once; split it: %w", err)
	}
	return nil
}
