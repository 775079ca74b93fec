package local

import (
	"context"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// openFlags keeps the caller's flags that say how a file is read and written.
// O_NONBLOCK keeps another process's lease from holding up the open.
func openFlags(flags int) int {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC | unix.O_SYNC | unix.O_DSYNC
	return flags&kept | unix.O_CLOEXEC | unix.O_NONBLOCK
}

func (n node) Open(_ context.Context, flags int) (fs.Handle, error) {
	return ask(n, func(place int) (fs.Handle, error) {
		attr, err := stat(place)
		if err != nil {
			return nil, err
		}
		switch attr.Type() {
		case unix.S_IFREG:
		case unix.S_IFDIR:
			return nil, syscall.EISDIR
		case unix.S_IFLNK:
			return nil, syscall.ELOOP
		default:
			return nil, fs.Errorf(syscall.ENXIO, "/%s is a special file; only regular files can be opened", n.path)
		}
		// Opening the descriptor, not the name, opens the file just checked.
		fd, err := unix.Open(procPath(place), openFlags(flags), 0)
		if err != nil {
			return nil, err
		}
		return n.newHandle(fd, flags), nil
	})
}

func (n node) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	child, err := n.child(name)
	if err != nil {
		return nil, nil, err
	}
	// With O_EXCL the kernel opens nothing that is already there, such as a FIFO.
	opened, err := ask(n, func(dir int) (fs.Handle, error) {
		fd, err := unix.Openat(dir, name, openFlags(flags)|unix.O_CREAT|unix.O_EXCL, perm&permBits)
		if err != nil {
			return nil, err
		}
		if err := undoUmask(fd, perm); err != nil {
			release(fd)
			return nil, err
		}
		return n.newHandle(fd, flags), nil
	})
	if errors.Is(err, syscall.EEXIST) && flags&unix.O_EXCL == 0 {
		opened, err = child.Open(ctx, flags)
	}
	if err != nil {
		return nil, nil, err
	}
	return child, opened, nil
}
