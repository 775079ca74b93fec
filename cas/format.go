package cas

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/fs/atomicfile"
)

const (
	formatFile  = "format"
	formatText  = "harness store 1\n"
	indexFolder = "index"
	packFolder  = "packs"
)

func lockFolder(dir string) (unlock func() error, err error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = fault.Errorf(syscall.EBUSY, "the store in %s is open in another process; stop that one first", dir)
		}
		return nil, errors.Join(err, f.Close())
	}
	// Closing alone would leave the lock with a child that is between fork and exec.
	return func() error { return errors.Join(syscall.Flock(int(f.Fd()), syscall.LOCK_UN), f.Close()) }, nil
}

// checkFormat refuses a store that this version did not write, before anything
// in it is touched, and stamps a new one.
func checkFormat(dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return stampFormat(dir)
	}
	if err == nil && string(text) != formatText {
		return fault.Errorf(syscall.ENOTSUP, "the store in %s has the format %.40q and this harness reads %q; use the harness that wrote it, or a newer one", dir, text, formatText)
	}
	return err
}

func stampFormat(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, indexFolder)); err == nil {
		return fault.Errorf(syscall.ENOTSUP, "the store in %s has no %s file, so its version is unknown; restore that file, or use another folder", dir, formatFile)
	}
	return atomicfile.Write(filepath.Join(dir, formatFile), []byte(formatText))
}
