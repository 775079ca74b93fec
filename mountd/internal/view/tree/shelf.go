package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"harness/fs/atomicfile"
)

// A temporary file may be the only copy of something, as after an mv that forgot
// fs/. So when it leaves memory, it goes to the shelf: a folder in the home.
const shelfFolder = "strays"

type movedFile struct {
	temporaryName
	to string // empty for a file with nothing in it
}

// shelve is called with the lock held.
func (t *temporaryFiles) shelve(at temporaryName) error {
	moved := movedFile{temporaryName: at}
	if content := t.files[at].content; len(content) > 0 {
		if err := os.MkdirAll(t.shelf, 0o700); err != nil {
			return err
		}
		dir, err := os.MkdirTemp(t.shelf, time.Now().Format("2006-01-02-1504-"))
		if err != nil {
			return err
		}
		moved.to = filepath.Join(dir, at.name)
		if err := atomicfile.Write(moved.to, content); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
	}
	delete(t.files, at)
	t.moved = append(t.moved[max(0, len(t.moved)-maxTemporaryFiles):], moved)
	return nil
}

// ShelveStrays keeps the temporary files that are left. It is for when the tree is no longer served.
func (d rootDir) ShelveStrays() (err error) {
	d.temporary.lock()
	defer d.temporary.mu.Unlock()
	for at := range d.temporary.files {
		if failure := d.temporary.shelve(at); failure != nil {
			err = errors.Join(err, fmt.Errorf("keeping %q, which was left in the tree: %w", at.name, failure))
		}
	}
	return err
}
