package tree

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/core/sandbox"
)

// reportDamage puts the reason for an EIO where a reader can find it.
func reportDamage(s *sandbox.Sandbox, commit *sandbox.Commit, err error) error {
	if fs.Errno(err) == syscall.EIO {
		s.Report(fmt.Errorf("the files of commit %s cannot be read: %w", sandbox.Short(commit.ID), err))
	}
	return err
}

// A commitRoot is commits/ID/fs. Its disk is not read until it is looked into.
type commitRoot struct {
	isFolder
	t      *tree
	s      *sandbox.Sandbox
	commit *sandbox.Commit
}

func (r commitRoot) open() (commitNode, error) {
	image, err := cached(r.t.caches.images, r.commit.Disk(), func() (*ext4.Image, error) { return r.t.host.OpenDisk(r.commit) })
	if err != nil {
		return commitNode{}, r.reported(err)
	}
	return commitNode{root: r, node: image.Root()}, nil
}

func (r commitRoot) reported(err error) error { return reportDamage(r.s, r.commit, err) }

func (r commitRoot) Stat(context.Context) (fs.Attr, error) {
	attr := newAttr(syscall.S_IFDIR|0o755, 4096, r.commit.Time, fs.Frozen)
	attr.Jail = true
	return attr, nil
}

func (r commitRoot) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	root, err := r.open()
	if err != nil {
		return nil, fs.Attr{}, err
	}
	return root.Lookup(ctx, name)
}

func (r commitRoot) List(ctx context.Context) ([]fs.Entry, error) {
	root, err := r.open()
	if err != nil {
		return nil, err
	}
	return root.List(ctx)
}

// A commitNode is an ext4 node that reports damage, and whose open files
// outlast a drop of their commit.
type commitNode struct {
	root        commitRoot
	node        fs.Node
	fingerprint uint64
}

// as asks the ext4 node for one of its interfaces.
func as[Interface, Result any](n commitNode, call func(Interface) (Result, error)) (Result, error) {
	able, ok := n.node.(Interface)
	if !ok {
		var none Result
		return none, syscall.ENOTSUP
	}
	result, err := call(able)
	return result, n.root.reported(err)
}

func (n commitNode) Stat(ctx context.Context) (fs.Attr, error) {
	attr, err := n.node.Stat(ctx)
	attr.Fingerprint = n.fingerprint
	return attr, err
}

func (n commitNode) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	var attr fs.Attr
	found, err := as(n, func(dir fs.Dir) (found fs.Node, err error) {
		found, attr, err = dir.Lookup(ctx, name)
		return found, err
	})
	attr.Fingerprint = n.root.fingerprint(found)
	return commitNode{n.root, found, attr.Fingerprint}, attr, err
}

func (n commitNode) List(ctx context.Context) ([]fs.Entry, error) {
	return as(n, func(dir fs.Dir) ([]fs.Entry, error) { return dir.List(ctx) })
}

func (n commitNode) Readlink(ctx context.Context) (string, error) {
	return as(n, func(link fs.Link) (string, error) { return link.Readlink(ctx) })
}

func (n commitNode) GetXattr(ctx context.Context, name string) ([]byte, error) {
	return as(n, func(node fs.XattrReader) ([]byte, error) { return node.GetXattr(ctx, name) })
}

func (n commitNode) ListXattrs(ctx context.Context) ([]string, error) {
	return as(n, func(node fs.XattrReader) ([]string, error) { return node.ListXattrs(ctx) })
}

func (n commitNode) StatFS(ctx context.Context) (fs.Capacity, error) {
	return as(n, func(node fs.Volume) (fs.Capacity, error) { return node.StatFS(ctx) })
}

func (n commitNode) Open(ctx context.Context, flags int) (fs.Handle, error) {
	handle, err := as(n, func(file fs.File) (fs.Handle, error) { return file.Open(ctx, flags) })
	if err != nil {
		return nil, err
	}
	return commitHandle{n.root, handle, n.root.t.host.Store.OpenTree(n.root.commit.Disk())}, nil
}

type commitHandle struct {
	root   commitRoot
	handle fs.Handle
	pin    *cas.Tree
}

func (h commitHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	n, err := h.handle.Read(ctx, p, off)
	return n, h.root.reported(err)
}

func (h commitHandle) Close() error { return errors.Join(h.handle.Close(), h.pin.Close()) }
