package tree

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"harness/fs/atomicfile"
)

// A temporary file may be the only copy of something, as after an mv that forgot
// fs/. So when it leaves memory, it goes to the shelf: a folder in the home.
const (
	shelfFolder   = "strays"
	sweepInterval = 10 * time.Second
)

type movedFile struct {
	temporaryName
	to string // empty for a file with nothing in it
}

// sweepLater is called with the lock held.
func (t *temporaryFiles) sweepLater() {
	if t.sweeper != nil || len(t.files) == 0 {
		return
	}
	t.sweeper = time.AfterFunc(sweepInterval, func() {
		_ = t.shelveOlder(temporaryLifetime) // what fails stays, and err goes on naming it
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sweeper = nil
		t.sweepLater()
	})
}

func (t *temporaryFiles) shelveOlder(age time.Duration) (err error) {
	t.sweeping.Lock()
	defer t.sweeping.Unlock()
	t.mu.Lock()
	names := slices.Collect(maps.Keys(t.files))
	t.mu.Unlock()
	for _, at := range names {
		if failure := t.shelve(at, age); failure != nil {
			err = errors.Join(err, fmt.Errorf("keeping %q, which was left in the tree: %w", at.name, failure))
		}
	}
	return err
}

// shelve writes without the lock, so a file that changes meanwhile stays in the tree too.
func (t *temporaryFiles) shelve(at temporaryName, age time.Duration) error {
	t.mu.Lock()
	file := t.files[at]
	if file == nil || time.Since(file.modified) < age {
		t.mu.Unlock()
		return nil
	}
	content, modified := slices.Clone(file.content), file.modified
	t.mu.Unlock()

	kept, err := t.keep(at.name, content)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && t.files[at] == file && file.modified.Equal(modified) {
		delete(t.files, at)
		t.moved = append(t.moved[max(0, len(t.moved)-maxTemporaryFiles):], movedFile{at, kept})
	}
	return err
}

// keep returns the path that it wrote, or "" if there was nothing to write.
func (t *temporaryFiles) keep(name string, content []byte) (string, error) {
	if len(content) == 0 {
		return "", nil
	}
	if err := os.MkdirAll(t.shelf, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(t.shelf, time.Now().Format("2006-01-02-1504-"))
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if err := atomicfile.Write(path, content); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return path, nil
}

// ShelveStrays keeps the temporary files that are left. It is for when the tree is no longer served.
func (d rootDir) ShelveStrays() error { return d.temporary.shelveOlder(0) }
