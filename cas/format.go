package cas

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"harness/cas/internal/durable"
	"harness/cas/internal/fault"
	"harness/cas/internal/index"
	"harness/cas/internal/object"
	"harness/fs/atomicfile"
)

const (
	formatFile = "format"
	formatText = "harness store 2\n"
	// A store of format 1 has no journal, and no keys for its packs.
	formatText1 = "harness store 1\n"

	indexFolder = index.Folder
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

// An inspection is what the files of a closed store say. Making one changes none.
type inspection struct {
	dir    string
	format string
	index  *index.Inspection
	fault  error // why it cannot be opened without a repair
}

// inspect refuses a format that is newer than this version.
func inspect(dir string) (*inspection, error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	hasFormat := !errors.Is(err, fs.ErrNotExist)
	if err != nil && hasFormat && !errors.Is(err, syscall.EIO) {
		return nil, err
	}
	in := &inspection{dir: dir, format: string(text)}
	known := in.format == formatText || in.format == formatText1
	if !known && regexp.MustCompile(`^harness store [1-9]\d*\n`).Match(text) {
		return nil, fault.Errorf(syscall.ENOTSUP, "%s has the format %.40q and this harness reads %q; use the harness that wrote it, or a newer one", path, text, formatText)
	}
	if in.index, err = index.Inspect(dir); err != nil {
		return nil, err
	}
	packs, _ := os.ReadDir(filepath.Join(dir, packFolder))
	switch {
	case exists(filepath.Join(dir, rebuiltFolder)):
		in.fault = fault.Damage("a repair of the store was interrupted, and left %s", filepath.Join(dir, rebuiltFolder))
	case hasFormat && !known:
		in.fault = fault.Damage("%s is damaged", path)
	case !hasFormat && (!in.index.IsNew() || len(packs) > 0):
		in.fault = errNoFormat(dir)
	case in.index.Fault != nil:
		in.fault = in.index.Fault
	case in.index.IsNew() && len(packs) > 0:
		in.fault = index.ErrMissing(dir)
	default:
		in.fault = object.CheckPacks(filepath.Join(dir, packFolder), in.index.Journaled(object.PackPrefix))
	}
	if in.fault != nil && !errors.Is(in.fault, syscall.EIO) {
		return nil, in.fault
	}
	return in, nil
}

func errNoFormat(dir string) error {
	return fault.Damage("%s is missing", filepath.Join(dir, formatFile))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// stamp comes before all else that this version writes, so that an older one,
// which would not keep the journal, refuses the store from then on.
func (in *inspection) stamp() error {
	if in.format == formatText {
		return nil
	}
	return stampFormat(in.dir)
}

func stampFormat(dir string) error {
	return atomicfile.Write(filepath.Join(dir, formatFile), []byte(formatText))
}

// Expect returns EIO if dir has never held a store, or has lost all trace of it,
// so that Open would make an empty one.
func Expect(dir string) error {
	if !exists(filepath.Join(dir, formatFile)) {
		return errNoFormat(dir)
	}
	if !index.Exists(dir) && !exists(filepath.Join(dir, rebuiltFolder)) {
		return index.ErrMissing(dir)
	}
	return nil
}
