package ninep

import (
	"context"
	"syscall"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

// Open implements fs.File. It always asks the server, and what is cached about
// the file afterwards is no older than the call.
func (t Tree) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if err := t.checkUse(ctx, flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY); err != nil {
		return nil, err
	}
	return t.open(ctx, flags, func(ctx context.Context, c *Client, file spot) (uint64, error) {
		if file.attr.Type() == syscall.S_IFDIR {
			return 0, syscall.EISDIR
		}
		if flags&syscall.O_TRUNC != 0 {
			defer c.cache.drop()
		}
		body, err := c.call(ctx, file.request(wire.Tlopen).U32(uint32(flags&wire.OpenFlags)), file.fid)
		if err != nil {
			return 0, err
		}
		ino := body.QID()
		if ino == file.attr.Ino {
			c.cache.put(question{file: file.fid}, answer{attr: file.attr, asked: file.asked})
		} else {
			c.cache.drop() // the guest replaced the file after the walk
		}
		return ino, nil
	})
}

func (t Tree) create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	child, err := t.childToChange(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	opened, err := t.open(ctx, flags, func(ctx context.Context, c *Client, dir spot) (uint64, error) {
		if dir.attr.Type() != syscall.S_IFDIR {
			return 0, syscall.ENOTDIR
		}
		defer c.cache.drop(t.path, child.path)
		request := dir.request(wire.Tlcreate).Text(name).U32(uint32(flags & wire.OpenFlags)).U32(perm).U32(wire.NoID)
		body, err := c.call(ctx, request, dir.fid)
		if err != nil {
			return 0, err
		}
		return body.QID(), nil
	})
	if err != nil {
		return nil, nil, err
	}
	return child, opened, nil
}

// open walks to the node and has opener turn that fid into an open file, and give its number.
func (t Tree) open(ctx context.Context, flags int, opener func(context.Context, *Client, spot) (uint64, error)) (opened fs.Handle, err error) {
	err = t.source.use(ctx, func(ctx context.Context, c *Client) error {
		if c.pathLock.Acquire(ctx, sharedHold) != nil {
			return context.Cause(ctx)
		}
		defer c.pathLock.Release(sharedHold)
		found, err := c.walk(ctx, t.path)
		if err != nil {
			return err
		}
		ino, err := opener(ctx, c, found)
		if err != nil {
			c.fids.put(found.fid)
			return err
		}
		opened = &handle{source: *t.source, client: c, fid: found.fid, flags: flags, edits: c.edits.of(ino)}
		return nil
	})
	return opened, err
}
