package workspace

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"syscall"

	"harness/fs"
)

// A transfer makes files on one side like those on the other.
type transfer struct {
	room    atomic.Int64 // bytes that may still be written
	full    error        // for when they are used up
	durable bool
}

// put makes a new name in dir like src. A folder is made empty.
func (t *transfer) put(ctx context.Context, dir fs.Node, name string, src *file) (fs.Node, error) {
	if src.isRegular() {
		return t.putRegular(ctx, dir, name, src)
	}
	maker, err := as[fs.Maker](dir)
	if err != nil {
		return nil, err
	}
	if src.isFolder() {
		return maker.Make(ctx, name, fs.Spec{Mode: src.Mode})
	}
	target, err := src.target(ctx)
	if err != nil {
		return nil, err
	}
	link, err := maker.Make(ctx, name, fs.Spec{Mode: src.Mode, Target: target})
	if err != nil {
		return nil, err
	}
	return link, setTime(ctx, link, src)
}

func (t *transfer) putRegular(ctx context.Context, dir fs.Node, name string, src *file) (fs.Node, error) {
	creator, err := as[fs.Creator](dir)
	if err != nil {
		return nil, err
	}
	node, handle, err := creator.Create(ctx, name, syscall.O_WRONLY|syscall.O_EXCL, src.perm())
	if err != nil {
		return nil, err
	}
	return node, errors.Join(t.fill(ctx, node, handle, src), handle.Close())
}

func (t *transfer) fill(ctx context.Context, node fs.Node, handle fs.Handle, src *file) error {
	writer, err := as[fs.Writer](handle)
	if err != nil {
		return err
	}
	if err := src.read(ctx, &appender{ctx: ctx, transfer: t, to: writer}, maxBytes+1); err != nil {
		return err
	}
	if err := setTime(ctx, node, src); err != nil {
		return err
	}
	if syncer, ok := handle.(fs.Syncer); ok && t.durable {
		return syncer.Sync(ctx)
	}
	return nil
}

func setTime(ctx context.Context, node fs.Node, like *file) error {
	return change(ctx, node, fs.Change{Mtime: &like.attr.Mtime})
}

func change(ctx context.Context, node fs.Node, c fs.Change) error {
	changer, err := as[fs.Changer](node)
	if err != nil {
		return err
	}
	return changer.SetAttr(ctx, c)
}

// stampCopy returns the stamp of a fresh copy of src, unless it has changed already.
func stampCopy(ctx context.Context, node fs.Node, src *file) (stamp, error) {
	if src.isFolder() {
		return stamp{}, nil
	}
	attr, err := node.Stat(ctx)
	if err != nil || !attr.Mtime.Equal(src.attr.Mtime) {
		return stamp{}, err
	}
	return newFile(src.path, node, attr).stamp, nil
}

// An appender is a handle as an io.Writer.
type appender struct {
	ctx      context.Context
	transfer *transfer
	to       fs.Writer
	offset   int64
}

func (a *appender) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if a.transfer.room.Add(-int64(len(p))) < 0 {
		return 0, a.transfer.full
	}
	n, err := a.to.Write(a.ctx, p, a.offset)
	if a.offset += int64(n); err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, err
}
