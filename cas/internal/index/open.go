package index

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/cas/internal/space"
	"harness/fs/atomicfile"
)

// Create makes an index, with its journal, in a folder that has none.
func Create(store string, guard *space.Guard) (*DB, error) {
	in, err := Inspect(store)
	if err != nil {
		return nil, err
	}
	return in.Open(guard, durable.SyncData)
}

// Open opens or makes the index, unless it has a Fault. One of format 1 must have been adopted.
func (in *Inspection) Open(guard *space.Guard, syncFile durable.SyncFunc) (*DB, error) {
	if in.Fault != nil {
		return nil, in.Fault
	}
	if !in.HasJournal() {
		if err := in.writeID(); err != nil {
			return nil, err
		}
	}
	d, err := in.openBadger(guard)
	if err != nil {
		return nil, err
	}
	d.id, d.syncFile = in.id, syncFile
	if err := d.startJournal(in); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Adopt readies an index that has had no journal for one, and adds some keys.
// After a crash it can be done again.
func (in *Inspection) Adopt(guard *space.Guard, changes []Change) (*Inspection, error) {
	d, err := in.openBadger(guard)
	if err != nil {
		return nil, err
	}
	// Closing puts the write in a table. From there on, no version is ever missing.
	if err := errors.Join(d.WriteAll(changes), d.Close()); err != nil {
		return nil, err
	}
	if err := in.writeID(); err != nil {
		return nil, err
	}
	return Inspect(in.store)
}

func (in *Inspection) writeID() error {
	_, _ = rand.Read(in.id[:]) // It never fails.
	if err := durable.MkdirAll(in.dir); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(in.dir, idFile), hex.AppendEncode(nil, in.id[:]))
}

func (in *Inspection) openBadger(guard *space.Guard) (*DB, error) {
	if err := guard.Ensure(0); err != nil {
		return nil, err
	}
	if err := in.tidy(); err != nil {
		return nil, err
	}
	opts := badger.DefaultOptions(in.dir).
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
	// With versions of our own, a lookup does not go through Badger's oracle.
	db, err := badger.OpenManaged(opts)
	if err != nil {
		return nil, fault.Damage("the store's index in %s cannot be opened: %w", in.dir, err)
	}
	d := &DB{store: in.store, dir: in.dir, guard: guard, db: db, version: db.MaxVersion(), closing: make(chan struct{}), trimDue: make(chan struct{}, 1)}
	d.callers.Go(d.trimWhenUsed)
	if d.version < in.reach && in.HasJournal() {
		return nil, errors.Join(in.errBehind(""), d.Close())
	}
	return d, nil
}

// tidy removes the files that hold nothing. Badger makes them anew, but refuses
// to open, or exits, if one is empty or damaged.
func (in *Inspection) tidy() error {
	idle := []string{filepath.Join(in.dir, "DISCARD"), filepath.Join(in.dir, badger.KeyRegistryFileName)}
	for _, path := range slices.Concat(idle, in.files(".vlog"), in.spentLogs) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// A killed process leaves writes that are not durable, and the journal is about to vouch for them.
	if len(in.logs) > 0 {
		for _, path := range append([]string{in.dir, filepath.Join(in.dir, badger.ManifestFilename)}, in.logs...) {
			if err := durable.SyncPath(path); err != nil {
				return err
			}
		}
	}
	return nil
}
