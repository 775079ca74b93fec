package index

import (
	"os"
	"path/filepath"
	"time"
	_ "unsafe" // for go:linkname

	"harness/cas/internal/durable"
)

// Badger syncs a new table or log, and not the folder that names it. POSIX then
// lets a power cut take the file, though the manifest lists it or a write to it
// was acknowledged.

// syncManifest is the only place between Badger's making of a table and its
// dropping of the log behind it where other code can run.
//
//go:linkname syncManifest github.com/dgraph-io/badger/v4.syncFunc
var syncManifest func(*os.File) error

func init() {
	syncManifest = func(manifest *os.File) error {
		if err := durable.SyncDir(filepath.Dir(manifest.Name())); err != nil {
			return err
		}
		return manifest.Sync()
	}
}

// A folderWatch syncs a folder if its names may have changed.
type folderWatch struct {
	synced time.Time // the folder's time at the last sync, once that can be trusted
}

func (w *folderWatch) sync(dir string) error {
	// Two changes within a tick of the kernel's clock leave the same time.
	const tick = 20 * time.Millisecond
	now := time.Now()
	info, err := os.Stat(dir)
	if err != nil || info.ModTime().Equal(w.synced) {
		return err
	}
	if err = durable.SyncDir(dir); err == nil && now.Sub(info.ModTime()) > tick {
		w.synced = info.ModTime()
	}
	return err
}
