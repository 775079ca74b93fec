package pid1

import (
	"context"
	"errors"
	"os"
	"path"
	"syscall"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// What an image has in /run is kept in memory, so there are limits to it.
const (
	maxRunFiles = 4096
	maxRunBytes = 8 << 20
)

// fillRun copies to the new /run what the disk has beneath it. An image that was
// made for containers counts on finding folders there, such as /run/sshd.
func fillRun(disk fs.Dir) error {
	ctx := context.Background()
	node, attr, err := disk.Lookup(ctx, "run")
	if err == nil && attr.Type() == syscall.S_IFDIR {
		err = (&runFiller{files: maxRunFiles, bytes: maxRunBytes}).fill(ctx, node.(fs.Dir), "/run")
	}
	return failed("fill /run from the disk", err)
}

// A runFiller has what is left of the limits.
type runFiller struct{ files, bytes int64 }

func (f *runFiller) fill(ctx context.Context, from fs.Dir, to string) error {
	entries, err := from.List(ctx)
	for _, entry := range entries {
		name := path.Join(to, entry.Name)
		f.files--
		if f.files < 0 {
			return errors.Join(err, syscall.EFBIG)
		}
		if name != protocol.RunDir {
			err = errors.Join(err, f.copy(ctx, from, entry.Name, name))
		}
	}
	return err
}

func (f *runFiller) copy(ctx context.Context, from fs.Dir, name, to string) error {
	node, attr, err := from.Lookup(ctx, name)
	if err != nil {
		return err
	}
	switch attr.Type() {
	case syscall.S_IFDIR:
		err = errors.Join(os.MkdirAll(to, 0o700), f.fill(ctx, node.(fs.Dir), to))
	case syscall.S_IFREG:
		err = f.copyContent(ctx, node.(fs.File), attr.Size, to)
	case syscall.S_IFLNK:
		target, err := node.(fs.Link).Readlink(ctx)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	default:
		return nil
	}
	return errors.Join(err, os.Lchown(to, int(attr.UID), int(attr.GID)), syscall.Chmod(to, attr.Mode&0o7777))
}

func (f *runFiller) copyContent(ctx context.Context, from fs.File, size int64, to string) error {
	if size > f.bytes {
		return syscall.EFBIG
	}
	f.bytes -= size
	handle, err := from.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Close() }()
	content := make([]byte, size)
	n, err := handle.Read(ctx, content, 0)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content[:n], 0o600)
}
