package mountd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// lockPatience covers a daemon that is on its way out.
const lockPatience = time.Second

// A homeLock is held by a home's daemon, and says in words who that is.
type homeLock struct{ *os.File }

func lockHome(home string) (homeLock, error) {
	// The mode keeps other users from the store and from the VMMs' files.
	if err := errors.Join(os.MkdirAll(home, 0o700), os.Chmod(home, 0o700)); err != nil {
		return homeLock{}, fmt.Errorf("%w; set HARNESS_HOME to a folder of your own", err)
	}
	file, err := os.OpenFile(filepath.Join(home, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return homeLock{}, err
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(20 * time.Millisecond) {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return homeLock{file}, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			break
		}
	}
	defer file.Close()
	if !errors.Is(err, unix.EWOULDBLOCK) {
		return homeLock{}, fmt.Errorf("locking %s: %w", file.Name(), err)
	}
	holder, _ := os.ReadFile(file.Name())
	return homeLock{}, fs.Errorf(syscall.EBUSY, "another daemon (%s) is already using %s; stop it, or set HARNESS_HOME to another folder", holder, home)
}

func (l homeLock) describe(mountPoint string) error {
	text := fmt.Sprint("pid ", os.Getpid())
	if mountPoint != "" {
		text += ", mounted at " + mountPoint
	}
	if _, err := l.WriteAt([]byte(text), 0); err != nil {
		return err
	}
	return l.Truncate(int64(len(text)))
}

// lastMountPoint returns where the previous holder was mounted, or "".
func (l homeLock) lastMountPoint() string {
	text, _ := os.ReadFile(l.Name())
	_, dir, _ := strings.Cut(string(text), ", mounted at ")
	return dir
}
