package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// Hold waits for the commands that use a ledger, and keeps others out until
// release. It returns the ledgers' folders. One that is made later is not held.
func (all *Ledgers) Hold(ctx context.Context) (dirs []string, release func(), err error) {
	entries, err := os.ReadDir(all.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, nil, err
	}
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(all.dir, entry.Name()))
	}
	release, err = all.locks.TakeAll(ctx, dirs)
	return dirs, release, err
}
