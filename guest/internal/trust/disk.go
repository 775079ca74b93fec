package trust

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxStoreSize = 16 << 20

// A disk is the files of the root's own mount. No path leads from it into a
// share, whose files are the host's.
type disk struct {
	dir string
	fd  int
}

func openDisk(dir string) (disk, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return disk{dir, fd}, err
}

func (d disk) open(name string, flags uint64) (int, error) {
	for {
		fd, err := unix.Openat2(d.fd, name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_XDEV})
		if errors.Is(err, unix.ENOSYS) && d.dir == "/" {
			return d.openByDevice(name, int(flags))
		}
		if !errors.Is(err, unix.EAGAIN) { // a rename anywhere may cause that
			return fd, err
		}
	}
}

// openByDevice is for gVisor, which has no openat2. Every other mount there is another device.
func (d disk) openByDevice(name string, flags int) (int, error) {
	fd, err := unix.Openat(d.fd, name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	var root, found unix.Stat_t
	if unix.Fstat(d.fd, &root) != nil || unix.Fstat(fd, &found) != nil || found.Dev != root.Dev {
		_ = unix.Close(fd)
		return -1, unix.EXDEV
	}
	return fd, nil
}

func (d disk) has(name string) bool {
	fd, err := d.open(name, unix.O_PATH|unix.O_NOFOLLOW)
	return err == nil && unix.Close(fd) == nil
}

// resolve returns a path for this process, with no symlink in it.
func (d disk) resolve(name string) (string, error) {
	fd, err := d.open(name, unix.O_PATH)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	return os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// entry is resolve for a name that need not exist, and is not followed.
func (d disk) entry(name string) (string, error) {
	dir, err := d.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// A stamp changes when a file does.
type stamp struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// stamp fails for what could not be a store.
func (d disk) stamp(name string) (stamp, error) {
	fd, err := d.open(name, unix.O_PATH)
	if err != nil {
		return stamp{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	var info unix.Stat_t
	if err = unix.Fstat(fd, &info); err == nil && (info.Mode&unix.S_IFMT != unix.S_IFREG || info.Size > maxStoreSize) {
		err = unix.EINVAL
	}
	return stamp{info.Ino, info.Size, info.Ctim}, err
}

func (d disk) read(name string) ([]byte, os.FileInfo, error) {
	found, err := d.stamp(name)
	if err != nil {
		return nil, nil, err
	}
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), name)
	defer func() { _ = file.Close() }()
	data := make([]byte, found.size)
	_, readErr := io.ReadFull(file, data)
	info, err := file.Stat()
	return data, info, errors.Join(err, readErr)
}

// expand returns the names that match, and those with no star as they are.
func (d disk) expand(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		star := strings.IndexByte(pattern, '*')
		if star < 0 {
			names = append(names, pattern)
			continue
		}
		dir := pattern[:strings.LastIndexByte(pattern[:star], '/')+1]
		part, rest, _ := strings.Cut(pattern[len(dir):], "/")
		for _, name := range d.list(dir) {
			// A star in a name would be expanded again, for ever.
			if matches, _ := path.Match(part, name); matches && !strings.Contains(name, "*") {
				names = append(names, d.expand(path.Join(dir, name, rest))...)
			}
		}
	}
	return names
}

func (d disk) list(dir string) []string {
	fd, err := d.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), dir)
	defer func() { _ = file.Close() }()
	names, _ := file.Readdirnames(0) // what can't be listed has no stores
	return names
}

// inFolder lets change work on a name, and keeps its folder's time. It does
// nothing if there is no such folder.
func (d disk) inFolder(name string, change func(at string) error) error {
	at, err := d.entry(name)
	if err != nil {
		return nil //nolint:nilerr // this distribution has no such place
	}
	return keepingTime(path.Dir(at), func() error { return change(at) })
}

// create leaves alone a name that exists.
func (d disk) create(name string, create func(at string) error) error {
	if d.has(name) || !d.has(path.Dir(name)) {
		return nil
	}
	return d.inFolder(name, create)
}

func (d disk) remove(name string) error {
	if !d.has(name) {
		return nil
	}
	return d.inFolder(name, os.Remove)
}

// edit changes a file's content and nothing else. A crash leaves the old content or the new.
func (d disk) edit(name string, change func([]byte) ([]byte, error)) error {
	old, info, err := d.read(name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	data, err := change(old)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if bytes.Equal(old, data) {
		return nil
	}
	at, err := d.resolve(name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return keepingTime(at, func() error {
		switch {
		case bytes.HasPrefix(old, data):
			return os.Truncate(at, int64(len(data)))
		case bytes.HasPrefix(data, old) && info.Sys().(*syscall.Stat_t).Nlink == 1:
			return extendFile(at, data[len(old):], info.Size())
		}
		return keepingTime(path.Dir(at), func() error { return replaceFile(at, data, info) })
	})
}

func keepingTime(at string, change func() error) error {
	info, err := os.Stat(at)
	if err != nil {
		return err
	}
	return errors.Join(change(), os.Chtimes(at, time.Time{}, info.ModTime()))
}

func extendFile(at string, more []byte, size int64) error {
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err = file.Write(more); err != nil {
		err = errors.Join(err, file.Truncate(size))
	}
	return errors.Join(err, file.Close())
}

// replaceFile gives the new file the owner and the mode of like.
func replaceFile(at string, data []byte, like os.FileInfo) error {
	partial, owner := at+"."+ownName, like.Sys().(*syscall.Stat_t)
	err := writeFile(partial, data, like.Mode().Perm())
	if err == nil {
		err = os.Chown(partial, int(owner.Uid), int(owner.Gid))
	}
	if err == nil {
		err = os.Rename(partial, at)
	}
	if err != nil {
		_ = os.Remove(partial) // it may never have been made
	}
	return err
}

// writeFile makes a new file, and leaves none if it fails.
func writeFile(at string, data []byte, mode os.FileMode) error {
	_ = os.Remove(at) // there is seldom one
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		_ = os.Remove(at)
	}
	return err
}
