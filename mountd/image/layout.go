package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A layout is the tree as a folder of the host, with the user's own owner and modes.
type layout struct {
	dir          string
	bytes, files int64 // about what they take on a disk
}

// layOut uses up the stage.
func (s *stage) layOut(ctx context.Context) (*layout, error) {
	// mke2fs makes this folder itself, and stumbles over anything else of its name.
	if n := s.root.names["lost+found"]; n != nil && n.kind() != syscall.S_IFDIR {
		delete(s.root.names, "lost+found")
	}
	l := &layout{dir: filepath.Join(s.dir, "root")}
	if err := l.write(ctx, unix.AT_FDCWD, l.dir, s.root, map[*inode]bool{}); err != nil {
		return nil, err
	}
	return l, os.RemoveAll(s.spool())
}

// write makes each name anew in a folder that it has just made, so it follows no link.
func (l *layout) write(ctx context.Context, parent int, entry string, n *inode, seen map[*inode]bool) error {
	if l.bytes += int64(len(entry)); n.kind() != syscall.S_IFREG || !seen[n] {
		seen[n] = true
		l.files++
		l.bytes += n.size + blockSize*int64(1+min(1, len(n.xattrs)))
	}
	switch n.kind() {
	case syscall.S_IFREG:
		return unix.Linkat(unix.AT_FDCWD, n.content, parent, entry, 0)
	case syscall.S_IFLNK:
		return unix.Symlinkat(n.target, parent, entry)
	case syscall.S_IFIFO:
		return unix.Mkfifoat(parent, entry, 0o600)
	}
	if err := errors.Join(ctx.Err(), unix.Mkdirat(parent, entry, 0o700)); err != nil {
		return err
	}
	dir, err := unix.Openat(parent, entry, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	for entry, child := range n.names {
		if err := l.write(ctx, dir, entry, child.inode, seen); err != nil {
			return err
		}
	}
	return nil
}
