package backup

import (
	"crypto/rand"
	"crypto/sha256"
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
	// markFile is in a backup, and in a home that began as one. No backup copies it.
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

	// Writer tells which copy of the home made it, and Serial which of its backups it is.
	Writer string `json:"writer,omitempty"`
	Serial string `json:"serial,omitempty"`
	// Opening tells a home that began as this backup from the original, even in its place.
	Opening string `json:"opening,omitempty"`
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

// writerID tells apart the homes that have one ID. own is the home's mark, if it has one.
func writerID(home string, own mark) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(own.Opening+resolve(home))))
}

// IsUnopened reports whether a home is a backup that no daemon has opened yet.
func IsUnopened(home string) bool {
	m, _ := readMark(home) // NoteOpened gives the error
	return m.State == whole
}

// CheckFinished refuses a home that is a backup which was interrupted. The caller has its lock.
func CheckFinished(home string) error {
	m, err := readMark(home)
	if m.State == unfinished {
		return fs.Errorf(syscall.EINVAL, "%s is a backup that was interrupted, and is not whole; run harness backup on it again, from its home", home)
	}
	return err
}

// NoteOpened keeps later backups from overwriting a home that began as one, and
// that home from passing for the original.
func NoteOpened(home string) error {
	m, err := readMark(home)
	if m.State != whole {
		return err
	}
	m.State, m.Opening = opened, rand.Text()
	return errors.Join(m.write(home), os.RemoveAll(filepath.Join(home, stagingFolder)))
}
