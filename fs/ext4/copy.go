package ext4

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// These bound the memory of a copy, which holds the listing of each folder that it is in.
const (
	maxCopyDepth   = 1 << 16
	maxHeldEntries = 2 * maxFolderEntries
	copyBufferSize = 1 << 20
)

// CopyTo makes an empty folder like the image's root. It keeps owners, modes, times
// of access and modification, hard links, extended attributes, holes and devices.
//
// It follows no link, and its work is bounded by the size of the disk. Nobody else
// may reach the folder meanwhile, nor afterwards if the image is hostile, as it
// gets the image's devices and set-ID files.
func (i *Image) CopyTo(ctx context.Context, folder *os.File) error {
	top := int(folder.Fd())
	c := &copier{image: i, budget: newBudget(i), buffer: make([]byte, copyBufferSize)}
	links := ".links-" + rand.Text()
	err := unix.Mkdirat(top, links, 0o700)
	if err != nil {
		return os.NewSyscallError("mkdir", err)
	}
	if c.links, err = openFolder(top, links); err != nil {
		return err
	}
	defer unix.Close(c.links)
	if c.here, err = openFolder(top, "."); err != nil {
		return err
	}
	defer func() { _ = unix.Close(c.here) }()
	if err := c.copyEntries(ctx, i.rootNode()); err != nil {
		return fmt.Errorf("%.300q: %w", "/"+strings.Join(c.path, "/"), err)
	}
	if err := os.RemoveAll(c.pathOf(links)); err != nil {
		return err
	}
	return c.copyAttributes(ctx, i.rootNode(), ".")
}

type copier struct {
	image  *Image
	budget *budget
	buffer []byte
	links  int      // a folder with a link to each file that has several, named by its old number
	here   int      // the folder that is being filled
	path   []string // of what is being copied; it stays as it is at an error
	held   int      // entries
}

func openFolder(at int, name string) (int, error) {
	fd, err := unix.Openat(at, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return fd, os.NewSyscallError("open", err)
}

// enter keeps one folder open, however deep the tree is.
func (c *copier) enter(name string) error {
	next, err := openFolder(c.here, name)
	if err == nil {
		_ = unix.Close(c.here)
		c.here = next
	}
	return err
}

func (c *copier) pathOf(name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", c.here, name) }

func (c *copier) copyEntries(ctx context.Context, n *node) error {
	f, err := n.folder(ctx)
	if err != nil {
		return err
	}
	if err := c.budget.spend(ctx, n.inode.size()/c.image.blockSize+int64(len(f.entries))); err != nil {
		return err
	}
	if c.held += len(f.entries); c.held > maxHeldEntries || len(c.path) > maxCopyDepth {
		return unsupported("a folder lies more than %d deep, or below more than %d entries", maxCopyDepth, maxHeldEntries)
	}
	for _, e := range f.entries {
		c.path = append(c.path, e.name)
		child, err := n.child(e)
		if err != nil {
			return err
		}
		if err := c.copyOrLink(ctx, child, e.name); err != nil {
			return err
		}
		c.path = c.path[:len(c.path)-1]
	}
	c.held -= len(f.entries)
	return nil
}

func (c *copier) copyOrLink(ctx context.Context, n *node, name string) error {
	if n.inode.isFolder() || n.inode.links() == 1 {
		return c.copyNode(ctx, n, name)
	}
	number := strconv.FormatUint(uint64(n.inode.number), 10)
	switch err := unix.Linkat(c.links, number, c.here, name, 0); {
	case errors.Is(err, unix.EMLINK): // our own link is the one too many
		return os.NewSyscallError("rename", unix.Renameat(c.links, number, c.here, name))
	case !errors.Is(err, unix.ENOENT):
		return os.NewSyscallError("link", err)
	}
	if err := c.copyNode(ctx, n, name); err != nil {
		return err
	}
	return os.NewSyscallError("link", unix.Linkat(c.here, name, c.links, number, 0))
}

func (c *copier) copyNode(ctx context.Context, n *node, name string) (err error) {
	switch kind := n.inode.fileType(); kind {
	case syscall.S_IFDIR:
		err = c.copyFolder(ctx, n, name)
	case syscall.S_IFREG:
		err = c.copyFile(ctx, n.inode, name)
	case syscall.S_IFLNK:
		var target string
		if target, err = n.Readlink(ctx); err == nil {
			err = os.NewSyscallError("symlink", unix.Symlinkat(target, c.here, name))
		}
	default:
		err = os.NewSyscallError("mknod", unix.Mknodat(c.here, name, kind|0o600, int(n.inode.device())))
	}
	if err != nil {
		return err
	}
	return c.copyAttributes(ctx, n, name)
}

func (c *copier) copyFolder(ctx context.Context, n *node, name string) error {
	if err := unix.Mkdirat(c.here, name, 0o700); err != nil {
		return os.NewSyscallError("mkdir", err)
	}
	if err := c.enter(name); err != nil {
		return err
	}
	if err := c.copyEntries(ctx, n); err != nil {
		return err
	}
	return c.enter("..")
}

func (c *copier) copyFile(ctx context.Context, n *inode, name string) error {
	fd, err := unix.Openat(c.here, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	file := os.NewFile(uintptr(fd), "the copy")
	defer file.Close()
	blockSize := c.image.blockSize
	for at := int64(0); at < n.size(); {
		r, err := c.image.runAt(n, at/blockSize)
		if err != nil {
			return err
		}
		length, steps := min(r.count*blockSize, n.size()-at), int64(1)
		if r.hasData() {
			length = min(length, copyBufferSize)
			steps = divideUp(length, blockSize)
			if err = c.image.read(c.buffer[:length], r.start*blockSize); err == nil {
				_, err = file.WriteAt(c.buffer[:length], at)
			}
		} else if at+length == n.size() {
			err = file.Truncate(n.size())
		}
		if err != nil {
			return err
		}
		if err := c.budget.spend(ctx, steps); err != nil {
			return err
		}
		at += length
	}
	return nil
}

// copyAttributes comes after a folder's entries, which would inherit its group and
// its default ACL. The owner comes first, as a change of it clears set-ID bits and capabilities.
func (c *copier) copyAttributes(ctx context.Context, n *node, name string) error {
	attr := c.image.attr(n.inode)
	if err := unix.Fchownat(c.here, name, int(attr.UID), int(attr.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return os.NewSyscallError("chown", err)
	}
	xattrs, err := n.ListXattrs(ctx)
	if err != nil {
		return err
	}
	for _, xattr := range xattrs {
		value, err := n.GetXattr(ctx, xattr)
		if err != nil {
			return err
		}
		if err := unix.Lsetxattr(c.pathOf(name), xattr, value, 0); err != nil {
			return fmt.Errorf("setting its attribute %q: %w", xattr, err)
		}
	}
	if attr.Type() != syscall.S_IFLNK {
		if err := unix.Fchmodat(c.here, name, attr.Mode&0o7777, 0); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	times := []unix.Timespec{{Sec: attr.Atime.Unix(), Nsec: int64(attr.Atime.Nanosecond())}, {Sec: attr.Mtime.Unix(), Nsec: int64(attr.Mtime.Nanosecond())}}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(c.here, name, times, unix.AT_SYMLINK_NOFOLLOW))
}
