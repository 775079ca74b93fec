package sandbox

import (
	"errors"
	"os"
)

// syncFolders makes the way to every sandbox's folder durable. Without it, a
// power loss could take a disk's synced overlay along with the folder's name.
func (h *Host) syncFolders() error {
	for _, path := range []string{h.sandboxDir(""), h.Dir} {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}
