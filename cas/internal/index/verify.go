package index

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"

	"harness/cas/internal/fault"
)

// Badger takes the keys of a damaged block for absent, drops them at the next
// compaction, and panics on a damaged table, at Open in goroutines of its own.
// So the tables are verified before it sees them, and before GC trusts them.

func damaged(path string) error { return fault.Damage("the store's index is damaged in %s", path) }

// asDamage tells a file that is lost from one that may be read the next time.
func asDamage(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO) {
		return damaged(path)
	}
	return err
}

// catchDamage is deferred around a call that may read a damaged table.
func catchDamage(path string, err *error) {
	if recover() != nil {
		*err = damaged(path)
	}
}

func readManifest(path string) (tables map[uint64]badger.TableManifest, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	defer catchDamage(path, &err)
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions("").WithLogger(nil))
	if err != nil {
		return nil, damaged(path)
	}
	return manifest.Tables, nil
}

// readTable passes a table to use if it is sound. Nothing of it is good afterwards.
func readTable(path string, use func(*table.Table)) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return asDamage(path, err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	mapped, err := z.OpenMmapFileUsing(file, 0, false)
	if err != nil {
		return damaged(path)
	}
	defer func() { err = errors.Join(err, z.Munmap(mapped.Data)) }()
	defer catchDamage(path, &err)
	t, err := table.OpenInMemoryTable(mapped.Data, 0, &table.Options{})
	if err != nil || t.VerifyChecksum() != nil {
		return damaged(path)
	}
	use(t)
	return nil
}

// verifyTable returns the highest version in a sound table.
func verifyTable(path string) (version uint64, err error) {
	err = readTable(path, func(t *table.Table) { version = t.MaxVersion() })
	return version, err
}

// Verify checks every table, and compares the index with its journal, which it
// mends if that is damaged. Nothing should be deleted on the strength of a key's
// absence before this has passed.
func (d *DB) Verify() error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	if err := d.verifyTables(); err != nil {
		return err
	}
	return d.View(d.compareWithJournal)
}

func (d *DB) verifyTables() (err error) {
	defer catchDamage(d.dir, &err)
	// Badger's own verifying would make all tables resident at once.
	held, release := d.holdTables(d.dir)
	defer release()
	for path := range held {
		if _, err := verifyTable(path); err != nil {
			return err
		}
	}
	return nil
}
