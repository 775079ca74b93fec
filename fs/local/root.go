// Package local provides a real folder as a tree of nodes.
//
// Every path is resolved by the kernel with openat2(2), so no call follows a
// link, crosses a mount or leaves the folder, whatever other processes do to it
// meanwhile. A mount point is listed but gives EXDEV; to see what lies under
// the mounts, open a non-recursive bind mount, and to enter them, set Crossing.
// Only regular files are ever opened, and the process's umask has no effect. It
// needs /proc.
package local

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// A Root is the top of a tree. It and the nodes below it implement every node
// interface of package fs.
type Root struct {
	node
	// Uncached, if set before any use, has whole mebibytes go past the kernel's cache.
	Uncached bool
	// Crossing, if set before any use, lets paths cross mounts. Lookup gives it an O_PATH
	// descriptor for what it has found. A node that it returns stands in for that.
	Crossing func(fd int) fs.Node

	stepwise bool
	folder   *os.File
	conn     syscall.RawConn // keeps Close from freeing the descriptor during a call
}

// Open returns the tree below dir.
func Open(dir string) (*Root, error) { return openRoot(dir, false) }

// OpenStepwise is Open for gVisor, which has no openat2. It resolves one name at
// a time, and crosses mounts whether or not Crossing is set.
func OpenStepwise(dir string) (*Root, error) { return openRoot(dir, true) }

func openRoot(dir string, stepwise bool) (*Root, error) {
	folder, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	root := &Root{folder: folder, stepwise: stepwise}
	root.node = node{root: root}
	if root.conn, err = folder.SyscallConn(); err == nil {
		err = root.with(func(fd int) error { return unix.Access(procPath(fd), unix.F_OK) })
	}
	if err != nil {
		_ = folder.Close()
		return nil, fs.Errorf(fs.Errno(err), "cannot serve %s, which needs Linux 5.6 and a mounted /proc: %w", dir, err)
	}
	return root, nil
}

// Close lets go of the folder. Open handles stay usable.
func (r *Root) Close() error { return r.folder.Close() }

// resolve returns an O_PATH descriptor for path, which is "" for the root.
func (r *Root) resolve(path string) (fd int, err error) {
	if path == "" {
		path = "."
	}
	if r.conn.Control(func(top uintptr) { fd, err = r.resolveBelow(int(top), path) }) != nil {
		return -1, fs.Errorf(syscall.ESTALE, "%s is no longer served", r.folder.Name())
	}
	return fd, err
}

func (r *Root) resolveBelow(dir int, path string) (int, error) {
	if r.stepwise {
		return resolveStepwise(dir, path)
	}
	if len(path) < unix.PathMax {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
		if r.Crossing == nil {
			how.Resolve |= unix.RESOLVE_NO_XDEV
		}
		return unix.Openat2(dir, path, &how)
	}
	// A tree can be deeper than the longest path that the kernel takes.
	cut := strings.LastIndexByte(path[:unix.PathMax], '/')
	middle, err := r.resolveBelow(dir, path[:cut])
	if err != nil {
		return -1, err
	}
	defer release(middle)
	return r.resolveBelow(middle, path[cut+1:])
}

// resolveStepwise relies on the path having no "..", and on a link that was not followed being no folder.
func resolveStepwise(dir int, path string) (int, error) {
	at := dir
	for name := range strings.SplitSeq(path, "/") {
		next, err := unix.Openat(at, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if at != dir {
			release(at)
		}
		if err != nil {
			return -1, err
		}
		at = next
	}
	return at, nil
}

// procPath names the very file that fd is on, even a link, for the system
// calls that refuse an O_PATH descriptor.
func procPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// release closes a descriptor through which nothing was written.
func release(fd int) { _ = unix.Close(fd) }
