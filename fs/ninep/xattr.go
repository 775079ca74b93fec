package ninep

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

func validXattrName(name string) bool {
	const maxName = 255
	return name != "" && len(name) <= maxName && !strings.Contains(name, "\x00")
}

// GetXattr implements fs.XattrReader.
func (t Tree) GetXattr(ctx context.Context, name string) ([]byte, error) {
	if !validXattrName(name) {
		return nil, syscall.ERANGE
	}
	return t.readXattr(ctx, name)
}

// ListXattrs implements fs.XattrReader.
func (t Tree) ListXattrs(ctx context.Context) ([]string, error) {
	list, err := t.readXattr(ctx, "")
	names := strings.Split(string(list), "\x00")
	return slices.DeleteFunc(names, func(name string) bool { return !validXattrName(name) }), err
}

// readXattr returns a value, or for "" the list of names.
func (t Tree) readXattr(ctx context.Context, name string) (value []byte, err error) {
	err = t.visit(ctx, func(ctx context.Context, c *Client, file spot) error {
		body, err := c.call(ctx, file.request(wire.Txattrwalk).U32(file.id).Text(name), file.fid)
		if err != nil {
			return err
		}
		size := body.U64()
		if size > wire.MaxXattr {
			return fs.Errorf(syscall.E2BIG, "the guest has an extended attribute of %d bytes, over Linux's limit", size)
		}
		if size == 0 {
			return body.Err()
		}
		buffer := make([]byte, size)
		n, err := c.read(ctx, file.fid, buffer, 0)
		value = buffer[:n]
		return err
	})
	return value, err
}

// SetXattr implements fs.XattrWriter.
func (t Tree) SetXattr(ctx context.Context, name string, value []byte, flags int) error {
	if len(value) == 0 && flags == unix.XATTR_REPLACE { // which on the wire means "remove"
		if _, err := t.GetXattr(ctx, name); err != nil {
			return err
		}
		flags = 0
	}
	return t.writeXattr(ctx, name, value, flags)
}

// RemoveXattr implements fs.XattrWriter.
func (t Tree) RemoveXattr(ctx context.Context, name string) error {
	return t.writeXattr(ctx, name, nil, unix.XATTR_REPLACE)
}

func (t Tree) writeXattr(ctx context.Context, name string, value []byte, flags int) error {
	if !validXattrName(name) {
		return syscall.ERANGE
	}
	if err := t.checkUse(ctx, true); err != nil {
		return err
	}
	return t.visit(ctx, func(ctx context.Context, c *Client, file spot) error {
		defer c.cache.drop(t.path)
		request := file.request(wire.Txattrcreate).Text(name).U64(uint64(len(value))).U32(uint32(flags))
		if err := c.tell(ctx, request, file.fid); err != nil {
			return err
		}
		if _, err := c.write(ctx, file.fid, value, 0); err != nil {
			return err
		}
		return c.tell(ctx, file.request(wire.Tclunk), file.fid) // the server acts only now
	})
}
