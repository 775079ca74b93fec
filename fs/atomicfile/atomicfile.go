// Package atomicfile replaces a file so that a crash leaves the old content or
// the new, and a call that has returned leaves the new.
//
// The new content is first written to a hidden file in the same folder. A crash
// can leave that file behind, so code that lists the folder must skip it.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// Write replaces the file at path with one that only its owner can read.
func Write(path string, content []byte) error {
	return Stream(path, 0o600, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Stream replaces the file at path with what write produces. The umask does not
// apply to mode. If write fails, the old file stays.
func Stream(path string, mode os.FileMode, write func(io.Writer) error) error {
	return Fill(path, mode, func(draft *os.File) error { return write(draft) })
}

// Fill is Stream for a writer that seeks, as one that leaves holes does.
func Fill(path string, mode os.FileMode, write func(*os.File) error) error {
	dir := filepath.Dir(path)
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(mode), renameio.IgnoreUmask())
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // only a failed write leaves a draft, and that error matters more
	if err := write(draft.File); err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncFolder(dir) // which renameio does not
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network and FUSE filesystems cannot sync a folder.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
