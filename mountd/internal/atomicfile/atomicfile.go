// Package atomicfile replaces small private files so that a crash leaves the
// old content or the new, and a returned call leaves the new.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write replaces the file at path. Calls for one path must not overlap.
func Write(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
