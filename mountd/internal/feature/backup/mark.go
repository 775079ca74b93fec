package backup

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/fs/atomicfile"
)

const (
	// markFile is in a backup alone.
	markFile = "backup.json"
	// idFile tells a home from a new one at the same path, whose backup must not
	// replace the old one's. Its backups have it too, so a restored home goes on with them.
	idFile = "backup-id"

	lockFile      = "lock" // a daemon's
	stagingFolder = "backup.new"
)

// A mark says whose backup a folder is, and how far that has come.
type mark struct {
	Home  string `json:"home"` // its ID
	State string `json:"state"`
	// Names are those at the top of the folder that backups have written. The folder
	// may be the top of a disk, where others put things too.
	Names []string `json:"names,omitempty"`
}

const (
	unfinished = "unfinished"
	whole      = "whole"
	opened     = "opened" // as a home, so it may have work that no other home has
)

// readMark returns a zero one if there is none.
func readMark(dir string) (m mark, err error) {
	text, err := os.ReadFile(filepath.Join(dir, markFile))
	if errors.Is(err, os.ErrNotExist) {
		return mark{}, nil
	}
	if err == nil && (json.Unmarshal(text, &m) != nil || m.State == "") {
		return mark{}, fs.Errorf(syscall.EIO, "%s is damaged, so that backup may be unfinished; delete the file to open it as a home all the same", filepath.Join(dir, markFile))
	}
	return m, err
}

func (m mark) write(dir string) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, markFile), append(text, '\n'))
}

// homeID makes one the first time.
func homeID(home string) (string, error) {
	path := filepath.Join(home, idFile)
	id, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		id = []byte(rand.Text())
		err = atomicfile.Write(path, id)
	}
	return fmt.Sprintf("%x", id), err
}

// CheckFinished refuses a home that is a backup which was interrupted. The caller has its lock.
func CheckFinished(home string) error {
	m, err := readMark(home)
	if m.State == unfinished {
		return fs.Errorf(syscall.EINVAL, "%s is a backup that was interrupted, and is not whole; run harness backup on it again, from its home", home)
	}
	return err
}

// NoteOpened keeps later backups from overwriting a home that began as one.
func NoteOpened(home string) error {
	m, err := readMark(home)
	if m.State != whole {
		return err
	}
	m.State = opened
	return errors.Join(m.write(home), os.RemoveAll(filepath.Join(home, stagingFolder)))
}
