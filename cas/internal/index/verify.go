package index

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"

	"harness/cas/internal/fault"
)

// Badger takes the keys of a damaged block for absent, drops them at the next
// compaction, and panics on a damaged table, at Open in goroutines of its own.
// So the tables are verified before it sees them, and before GC trusts them.

func damaged(path string) error {
	return fault.Errorf(syscall.EIO, "the store's index is damaged in %s; restore the store from a backup", path)
}

// catchDamage is deferred around a call that may read a damaged table.
func catchDamage(path string, err *error) {
	if recover() != nil {
		*err = damaged(path)
	}
}

// verifyFiles passes over tables that the manifest lacks, which a crash left unfinished.
func verifyFiles(opts badger.Options) (err error) {
	path := filepath.Join(opts.Dir, badger.ManifestFilename)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Badger would start afresh, and delete the tables.
		if tables, _ := fs.Glob(os.DirFS(opts.Dir), "*.sst"); len(tables) > 0 {
			return damaged(path)
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	defer catchDamage(path, &err)
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err != nil {
		return damaged(path)
	}
	for id := range manifest.Tables {
		if err := verifyTable(table.NewFilename(id, opts.Dir)); err != nil {
			return err
		}
	}
	return nil
}

func verifyTable(path string) (err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(path)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	mapped, err := z.OpenMmapFileUsing(file, 0, false)
	if err != nil {
		return errors.Join(damaged(path), err)
	}
	defer func() { err = errors.Join(err, z.Munmap(mapped.Data)) }()
	defer catchDamage(path, &err)
	t, err := table.OpenInMemoryTable(mapped.Data, 0, &table.Options{})
	if err != nil || t.VerifyChecksum() != nil {
		return damaged(path)
	}
	return nil
}

// Verify checks every table. Nothing should be deleted on the strength of a
// key's absence before this has passed.
func (d *DB) Verify() (err error) {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	defer catchDamage(d.dir, &err)
	// Badger's own verifying would make all tables resident at once.
	held, release := d.holdTables(d.dir)
	defer release()
	for path := range held {
		if err := verifyTable(path); err != nil {
			return err
		}
	}
	return nil
}
