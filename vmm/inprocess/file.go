package inprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"harness/fs"
)

// A file is the memory file or the disk. Its handle must also be an fs.Node.
type file struct {
	fs.Handle
	size int64
}

func openFile(open Opener, path string) (file, error) {
	handle, err := open(path)
	if err != nil {
		return file{}, fmt.Errorf("%s: %w", path, err)
	}
	node, ok := handle.(fs.Node)
	if !ok {
		return file{}, errors.Join(fmt.Errorf("%s has no size: %w", path, syscall.EINVAL), handle.Close())
	}
	attr, err := node.Stat(context.Background())
	if err != nil {
		return file{}, errors.Join(err, handle.Close())
	}
	return file{handle, attr.Size}, nil
}

func (f file) Size() int64 { return f.size }

func (f file) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.Read(context.Background(), p, off)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f file) WriteAt(p []byte, off int64) (int, error) {
	writer, ok := f.Handle.(fs.Writer)
	if !ok {
		return 0, syscall.EROFS
	}
	return writer.Write(context.Background(), p, off)
}

func (f file) Sync() error {
	if syncer, ok := f.Handle.(fs.Syncer); ok {
		return syncer.Sync(context.Background())
	}
	return nil
}
