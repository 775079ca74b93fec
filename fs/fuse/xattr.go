package fuse

import (
	"context"
	"strings"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
)

// xattrs returns the node at p as an XattrReader or an XattrWriter.
func xattrs[T any](ctx context.Context, t *table, p *place) (T, error) {
	at, err := t.resolve(ctx, p)
	node, ok := at.node.(T)
	if err == nil && !ok {
		err = syscall.ENOTSUP
	}
	return node, err
}

// replyBytes copies value to dest. An empty dest asks only for the size.
func replyBytes(dest, value []byte) (uint32, error) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), syscall.ERANGE
	}
	return uint32(len(value)), nil
}

func (h *handler) GetXAttr(cancel <-chan struct{}, in *gofuse.InHeader, name string, dest []byte) (size uint32, status gofuse.Status) {
	status = h.serve(cancel, in, "getxattr", func(c *call, n *inode) error {
		// The kernel asks for this before every write, in order to remove it.
		// The filesystem behind the tree does that for itself.
		if name == "security.capability" && h.table.openForWriting(n) {
			return syscall.ENODATA
		}
		reader, err := xattrs[fs.XattrReader](c, h.table, n.place)
		if err != nil {
			return err
		}
		value, err := reader.GetXattr(c, name)
		if err == nil {
			size, err = replyBytes(dest, value)
		}
		return err
	})
	return size, status
}

func (h *handler) ListXAttr(cancel <-chan struct{}, in *gofuse.InHeader, dest []byte) (size uint32, status gofuse.Status) {
	status = h.serve(cancel, in, "listxattr", func(c *call, n *inode) error {
		reader, err := xattrs[fs.XattrReader](c, h.table, n.place)
		if err != nil {
			return err
		}
		names, err := reader.ListXattrs(c)
		if err != nil {
			return err
		}
		var list []byte
		for _, name := range names {
			if name != "" && !strings.ContainsRune(name, 0) {
				list = append(append(list, name...), 0)
			}
		}
		size, err = replyBytes(dest, list)
		return err
	})
	return size, status
}

func (h *handler) SetXAttr(cancel <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	return h.serve(cancel, &in.InHeader, "setxattr", func(c *call, n *inode) error {
		writer, err := xattrs[fs.XattrWriter](c, h.table, n.place)
		if err != nil {
			return err
		}
		return writer.SetXattr(c, name, value, int(in.Flags))
	})
}

func (h *handler) RemoveXAttr(cancel <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return h.serve(cancel, in, "removexattr", func(c *call, n *inode) error {
		writer, err := xattrs[fs.XattrWriter](c, h.table, n.place)
		if err != nil {
			return err
		}
		return writer.RemoveXattr(c, name)
	})
}
