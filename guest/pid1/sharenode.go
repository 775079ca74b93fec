package pid1

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ninep"
)

// A shareNode is a path in a share, whose open files survive a restore.
type shareNode struct{ ninep.Tree }

// A shareRoot is no Jail, so links keep their targets: they resolve in the guest,
// which has nothing to be kept from.
type shareRoot struct {
	shareNode
	mounted atomic.Bool
}

// Stat spares the mounting a call to the host, as at boot there is none.
func (r *shareRoot) Stat(ctx context.Context) (fs.Attr, error) {
	if !r.mounted.Load() {
		return fs.Attr{Mode: unix.S_IFDIR | 0o755}, nil
	}
	attr, err := r.Tree.Stat(ctx)
	attr.Jail = false
	return attr, err
}

func asShareNode(node fs.Node, err error) (fs.Node, error) {
	if err != nil {
		return nil, err
	}
	return shareNode{node.(ninep.Tree)}, nil
}

func (n shareNode) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := n.Tree.Lookup(ctx, name)
	node, err = asShareNode(node, err)
	return node, attr, err
}

func (n shareNode) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	return asShareNode(n.Tree.Make(ctx, name, spec))
}

func (n shareNode) Link(ctx context.Context, name string, existing fs.Node) (fs.Node, error) {
	return asShareNode(n.Tree.Link(ctx, name, existing))
}

// GetXattr spares ls -l two calls to the host for each file. No share has labels,
// capabilities or access lists.
func (n shareNode) GetXattr(ctx context.Context, name string) ([]byte, error) {
	if !strings.HasPrefix(name, "user.") {
		return nil, unix.ENODATA
	}
	return n.Tree.GetXattr(ctx, name)
}

func (n shareNode) Open(ctx context.Context, flags int) (fs.Handle, error) {
	handle, err := n.Tree.Open(ctx, flags)
	if err != nil {
		return nil, err
	}
	return newShareFile(ctx, n.Tree, flags, handle)
}

func (n shareNode) Create(ctx context.Context, name string, flags int, perm uint32) (fs.Node, fs.Handle, error) {
	node, handle, err := n.Tree.Create(ctx, name, flags, perm)
	if err != nil {
		return nil, nil, err
	}
	made := shareNode{node.(ninep.Tree)}
	handle, err = newShareFile(ctx, made.Tree, flags, handle)
	return made, handle, err
}

// A remoteFile is a handle of package ninep.
type remoteFile interface {
	fs.Handle
	fs.Node
	fs.Writer
	fs.Changer
	fs.Syncer
	fs.Allocator
}

// A shareFile opens its path again for a new host, and goes on if the same file is still there.
type shareFile struct {
	path  ninep.Tree
	flags int
	ino   uint64

	mu     sync.Mutex
	remote remoteFile
}

func newShareFile(ctx context.Context, path ninep.Tree, flags int, handle fs.Handle) (fs.Handle, error) {
	remote := handle.(remoteFile)
	attr, err := remote.Stat(ctx)
	if err != nil {
		return nil, errors.Join(err, remote.Close())
	}
	return &shareFile{path: path, flags: flags &^ (unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC), ino: attr.Ino, remote: remote}, nil
}

func (f *shareFile) use(ctx context.Context, operation func(remoteFile) error) error {
	f.mu.Lock()
	remote := f.remote
	f.mu.Unlock()
	err := operation(remote)
	if errors.Is(err, unix.ESTALE) {
		if remote = f.reopen(ctx, remote); remote != nil {
			return operation(remote)
		}
	}
	return err
}

func (f *shareFile) reopen(ctx context.Context, stale remoteFile) remoteFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.remote != stale {
		return f.remote
	}
	handle, err := f.path.Open(ctx, f.flags)
	if err != nil {
		return nil
	}
	fresh := handle.(remoteFile)
	if attr, err := fresh.Stat(ctx); err != nil || attr.Ino != f.ino {
		_ = fresh.Close() // it can't fail
		return nil
	}
	_, f.remote = stale.Close(), fresh
	return fresh
}

func (f *shareFile) Read(ctx context.Context, p []byte, off int64) (n int, err error) {
	err = f.use(ctx, func(r remoteFile) (err error) { n, err = r.Read(ctx, p, off); return err })
	return n, err
}

func (f *shareFile) Write(ctx context.Context, p []byte, off int64) (n int, err error) {
	err = f.use(ctx, func(r remoteFile) (err error) { n, err = r.Write(ctx, p, off); return err })
	return n, err
}

func (f *shareFile) Stat(ctx context.Context) (attr fs.Attr, err error) {
	err = f.use(ctx, func(r remoteFile) (err error) { attr, err = r.Stat(ctx); return err })
	return attr, err
}

func (f *shareFile) SetAttr(ctx context.Context, change fs.Change) error {
	return f.use(ctx, func(r remoteFile) error { return r.SetAttr(ctx, change) })
}

func (f *shareFile) Sync(ctx context.Context) error {
	return f.use(ctx, func(r remoteFile) error { return r.Sync(ctx) })
}

func (f *shareFile) Allocate(ctx context.Context, mode uint32, off, size int64) error {
	return f.use(ctx, func(r remoteFile) error { return r.Allocate(ctx, mode, off, size) })
}

func (f *shareFile) Close() error { return f.remote.Close() }
