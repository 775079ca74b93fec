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
		return handle(fd), nil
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
		return handle(fd), nil
	})
	if errors.Is(err, syscall.EEXIST) && flags&unix.O_EXCL == 0 {
		opened, err = child.Open(ctx, flags)
	}
	if err != nil {
		return nil, nil, err
	}
	return child, opened, nil
}

// A handle is the descriptor of an open regular file.
type handle int

func (h handle) Read(_ context.Context, p []byte, off int64) (int, error) {
	return transfer(unix.Pread, int(h), p, off)
}

// Write ignores off if the file was opened with O_APPEND, as pwrite(2) does.
func (h handle) Write(_ context.Context, p []byte, off int64) (int, error) {
	return transfer(unix.Pwrite, int(h), p, off)
}

func transfer(call func(int, []byte, int64) (int, error), fd int, p []byte, off int64) (int, error) {
	done := 0
	for done < len(p) {
		n, err := call(fd, p[done:], off+int64(done))
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (h handle) Stat(context.Context) (fs.Attr, error) { return stat(int(h)) }

func (h handle) SetAttr(_ context.Context, change fs.Change) error { return setAttr(int(h), change) }

func (h handle) Sync(context.Context) error { return unix.Fsync(int(h)) }

func (h handle) Allocate(_ context.Context, mode uint32, off, size int64) error {
	return unix.Fallocate(int(h), mode, off, size)
}

func (h handle) Close() error { return unix.Close(int(h)) }
