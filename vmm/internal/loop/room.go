package loop

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	// keptFree is more than the store's margin, so that what a container was allowed
	// to write can still be written out, and its files can still be deleted.
	keptFree = 256 << 20
	// littleRoom counts as none.
	littleRoom = 16 << 20
)

// room returns the bytes that loop devices may still take in dir. It may be negative.
func room(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if stat.Blocks == 0 {
		return 1 << 60, nil // a filesystem without a limit
	}
	return int64(stat.Bavail)*stat.Bsize - keptFree, nil
}

// CheckRoom returns ENOSPC if a Ration by dir would allow next to nothing.
func CheckRoom(dir string) error {
	left, err := room(dir)
	if err != nil || left >= littleRoom {
		return err
	}
	return fs.Errorf(syscall.ENOSPC, "the disk that holds %s has %d MiB free and containers need %d; free some space, or remove sandboxes or commits and run gc",
		dir, (left+keptFree)>>20, (keptFree+littleRoom)>>20)
}
