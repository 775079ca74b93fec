package share

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	setID = syscall.S_ISUID | syscall.S_ISGID
	// Other extended attributes grant capabilities and access on the host.
	userXattrs = "user."
)

// A hostNode is a node of fs/local.
type hostNode interface {
	fs.Dir
	fs.File
	fs.Link
	fs.Creator
	fs.Maker
	fs.Remover
	fs.Renamer
	fs.Linker
	fs.Changer
	fs.XattrReader
	fs.XattrWriter
	fs.Volume
}

// A shared node stands between a guest and a hostNode. It embeds nothing, so
// that whatever fs/local learns later does not reach guests unchecked.
type shared struct {
	host  hostNode
	share *Folder
}

func (n shared) wrap(node fs.Node, err error) (fs.Node, error) {
	if err != nil {
		return nil, err
	}
	return shared{node.(hostNode), n.share}, nil
}

func (n shared) unwrap(other fs.Node) (hostNode, error) {
	if n.share.readOnly {
		return nil, syscall.EROFS
	}
	if sibling, ok := other.(shared); ok && sibling.share == n.share {
		return sibling.host, nil
	}
	return nil, syscall.EXDEV
}

// asRoots hides the host's owners, which git in the guest would distrust.
func asRoots(attr fs.Attr, err error) (fs.Attr, error) {
	attr.UID, attr.GID = 0, 0
	return attr, err
}

func (n shared) Stat(ctx context.Context) (fs.Attr, error)       { return asRoots(n.host.Stat(ctx)) }
func (n shared) List(ctx context.Context) ([]fs.Entry, error)    { return n.host.List(ctx) }
func (n shared) Readlink(ctx context.Context) (string, error)    { return n.host.Readlink(ctx) }
func (n shared) StatFS(ctx context.Context) (fs.Capacity, error) { return n.host.StatFS(ctx) }

func (n shared) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := n.host.Lookup(ctx, name)
	node, err = n.wrap(node, err)
	attr, err = asRoots(attr, err)
	return node, attr, err
}

func writes(flags int) bool {
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0
}

func (n shared) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if n.share.readOnly && writes(flags) {
		return nil, syscall.EROFS
	}
	handle, err := n.host.Open(ctx, flags)
	if err != nil {
		return nil, err
	}
	return n.share.guard(ctx, handle, flags)
}

func (n shared) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	if n.share.readOnly {
		return nil, nil, syscall.EROFS
	}
	node, handle, err := n.host.Create(ctx, name, flags, perm&^setID)
	if err == nil {
		handle, err = n.share.guard(ctx, handle, flags)
	}
	node, err = n.wrap(node, err)
	return node, handle, err
}

func (n shared) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if n.share.readOnly {
		return nil, syscall.EROFS
	}
	switch spec.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR, syscall.S_IFLNK, syscall.S_IFREG:
		return n.wrap(n.host.Make(ctx, name, fs.Spec{Mode: spec.Mode &^ setID, Target: spec.Target}))
	}
	return nil, fs.Errorf(syscall.EPERM, "only files, folders and links can be made in a share")
}

func (n shared) Remove(ctx context.Context, name string, dir bool) error {
	if n.share.readOnly {
		return syscall.EROFS
	}
	return n.host.Remove(ctx, name, dir)
}

func (n shared) Rename(ctx context.Context, name string, to fs.Node, newName string) error {
	destination, err := n.unwrap(to)
	if err != nil {
		return err
	}
	return n.host.Rename(ctx, name, destination, newName)
}

func (n shared) Link(ctx context.Context, name string, existing fs.Node) (fs.Node, error) {
	source, err := n.unwrap(existing)
	if err != nil {
		return nil, err
	}
	return n.wrap(n.host.Link(ctx, name, source))
}

func (n shared) SetAttr(ctx context.Context, c fs.Change) error {
	return n.share.setAttr(ctx, n.host, c)
}

func (n shared) GetXattr(ctx context.Context, name string) ([]byte, error) {
	if !strings.HasPrefix(name, userXattrs) {
		return nil, syscall.ENODATA
	}
	return n.host.GetXattr(ctx, name)
}

func (n shared) ListXattrs(ctx context.Context) (names []string, err error) {
	all, err := n.host.ListXattrs(ctx)
	for _, name := range all {
		if strings.HasPrefix(name, userXattrs) {
			names = append(names, name)
		}
	}
	return names, err
}

func (n shared) SetXattr(ctx context.Context, name string, value []byte, flags int) error {
	if err := n.maySet(name); err != nil {
		return err
	}
	return n.host.SetXattr(ctx, name, value, flags)
}

func (n shared) RemoveXattr(ctx context.Context, name string) error {
	if err := n.maySet(name); err != nil {
		return err
	}
	return n.host.RemoveXattr(ctx, name)
}

func (n shared) maySet(xattr string) error {
	switch {
	case n.share.readOnly:
		return syscall.EROFS
	case !strings.HasPrefix(xattr, userXattrs):
		return syscall.ENOTSUP
	}
	return nil
}
