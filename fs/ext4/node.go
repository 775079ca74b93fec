package ext4

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"harness/fs"
)

// A node is an inode, with the folder in which it was found.
type node struct {
	image  *Image
	inode  *inode
	parent uint32
}

var _ interface {
	fs.Dir
	fs.File
	fs.Link
	fs.XattrReader
	fs.Volume
} = (*node)(nil)

func (n *node) Stat(context.Context) (fs.Attr, error) { return n.image.attr(n.inode), nil }

func (n *node) StatFS(ctx context.Context) (fs.Capacity, error) { return n.image.capacity(ctx) }

func (n *node) folder(ctx context.Context) (*folder, error) {
	if !n.inode.isFolder() {
		return nil, fs.Errorf(syscall.ENOTDIR, "inode %d is not a folder", n.inode.number)
	}
	return n.image.folderUnder(ctx, n.inode, n.parent)
}

func (n *node) child(e entry) (*node, error) {
	found, err := n.image.inodeOfType(e.inode, e.fileType)
	if err != nil {
		return nil, err
	}
	if n.image.isHidden(e.inode) {
		return nil, damaged("%q in folder %d names the reserved inode %d", e.name, n.inode.number, e.inode)
	}
	return &node{image: n.image, inode: found, parent: n.inode.number}, nil
}

func (n *node) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	f, err := n.folder(ctx)
	if err != nil {
		return nil, fs.Attr{}, err
	}
	e, ok := f.find(name)
	if !ok {
		return nil, fs.Attr{}, fs.Errorf(syscall.ENOENT, "the folder has no entry %q", name)
	}
	child, err := n.child(e)
	if err != nil {
		return nil, fs.Attr{}, err
	}
	return child, n.image.attr(child.inode), nil
}

func (n *node) List(ctx context.Context) ([]fs.Entry, error) {
	f, err := n.folder(ctx)
	if err != nil {
		return nil, err
	}
	entries := make([]fs.Entry, len(f.entries))
	for at, e := range f.entries {
		entries[at] = fs.Entry{Name: e.name, Type: e.fileType, Ino: uint64(e.inode)}
	}
	return entries, nil
}

func (n *node) Readlink(context.Context) (string, error) {
	if n.inode.fileType() != syscall.S_IFLNK {
		return "", fs.Errorf(syscall.EINVAL, "inode %d is not a symbolic link", n.inode.number)
	}
	size := n.inode.size()
	if size == 0 || size >= n.image.blockSize {
		return "", damaged("link %d claims a target of %d bytes", n.inode.number, size)
	}
	target := make([]byte, size)
	if err := n.image.readContent(n.inode, target, 0); err != nil {
		return "", err
	}
	return string(target), nil
}

func (n *node) ListXattrs(context.Context) ([]string, error) {
	xattrs, err := n.image.xattrs(n.inode)
	return slices.Sorted(maps.Keys(xattrs)), err
}

func (n *node) GetXattr(_ context.Context, name string) ([]byte, error) {
	xattrs, err := n.image.xattrs(n.inode)
	if err != nil {
		return nil, err
	}
	value, ok := xattrs[name]
	if !ok {
		return nil, fs.Errorf(syscall.ENODATA, "inode %d has no attribute %q", n.inode.number, name)
	}
	if name != accessACL && name != defaultACL {
		return bytes.Clone(value), nil
	}
	if value, ok = expandACL(value); !ok {
		return nil, damaged("inode %d has a malformed ACL", n.inode.number)
	}
	return value, nil
}

func (n *node) Open(_ context.Context, flags int) (fs.Handle, error) {
	switch {
	case n.inode.isFolder():
		return nil, fs.Errorf(syscall.EISDIR, "inode %d is a folder", n.inode.number)
	case n.inode.fileType() != syscall.S_IFREG:
		return nil, fs.Errorf(syscall.ENXIO, "inode %d is not a regular file", n.inode.number)
	case flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0:
		return nil, fs.Errorf(syscall.EROFS, "a disk image is read-only; copy the file to change it")
	}
	return handle{n.image, n.inode}, nil
}

type handle struct {
	image *Image
	inode *inode
}

func (h handle) Read(_ context.Context, p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, fs.Errorf(syscall.EINVAL, "cannot read at the negative offset %d", off)
	}
	p = p[:min(int64(len(p)), max(h.inode.size()-off, 0))]
	if err := h.image.readContent(h.inode, p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h handle) NextData(ctx context.Context, off int64) (int64, error) {
	for off = max(off, 0); off < h.inode.size(); {
		block := off / h.image.blockSize
		r, err := h.image.runAt(h.inode, block)
		if err = cmp.Or(err, ctx.Err()); err != nil || r.hasData() {
			return off, err
		}
		off = (block + r.count) * h.image.blockSize
	}
	return h.inode.size(), nil
}

func (handle) Close() error { return nil }
