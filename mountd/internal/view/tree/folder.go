package tree

import (
	"context"
	"errors"
	"syscall"
	"time"

	"harness/fs"
)

// A node is an fs.Node that knows its type without being asked for its size.
type node interface {
	fs.Node
	kind() uint32
}

type (
	isFile   struct{}
	isFolder struct{}
)

func (isFile) kind() uint32   { return syscall.S_IFREG }
func (isFolder) kind() uint32 { return syscall.S_IFDIR }

func newAttr(mode uint32, size int64, modified time.Time, caching fs.Caching) fs.Attr {
	return fs.Attr{Mode: mode, Size: size, Blocks: (size + 511) / 512, Nlink: 1,
		Atime: modified, Mtime: modified, Ctime: modified, Caching: caching}
}

type child struct {
	name string
	node node
}

// A folder's children are worked out each time they are needed.
type folder struct {
	isFolder
	modified time.Time
	caching  fs.Caching
	children func() []child
	// find, if set, answers lookups in place of children, or returns nil.
	find func(name string) node
	// ready, if set, is waited for before listing.
	ready func(context.Context) error
	steadiness
}

// A steadiness, if set, reports whether a node is still there. The kernel may
// then remember its name for a moment, which matters for the folders and links
// on the way to a commit: a tool passes them for every file that it touches.
type steadiness func() bool

func (exists steadiness) describe(attr fs.Attr) (fs.Attr, error) {
	if attr.Steady = exists != nil; attr.Steady && !exists() {
		return attr, syscall.ESTALE
	}
	return attr, nil
}

func (f folder) Stat(context.Context) (fs.Attr, error) {
	mode := uint32(syscall.S_IFDIR | 0o755)
	if f.caching == fs.Frozen {
		mode &^= 0o222
	}
	return f.describe(newAttr(mode, 0, f.modified, f.caching))
}

func (f folder) child(name string) node {
	if f.find != nil {
		return f.find(name)
	}
	for _, c := range f.children() {
		if c.name == name {
			return c.node
		}
	}
	return nil
}

func (f folder) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	return withAttr(ctx, f.child(name))
}

func withAttr(ctx context.Context, found node) (fs.Node, fs.Attr, error) {
	if found == nil {
		return nil, fs.Attr{}, syscall.ENOENT
	}
	attr, err := found.Stat(ctx)
	if errors.Is(err, syscall.ESTALE) {
		err = syscall.ENOENT // it went just now
	}
	return found, attr, err
}

func (f folder) List(ctx context.Context) ([]fs.Entry, error) {
	if f.ready != nil {
		if err := f.ready(ctx); err != nil {
			return nil, err
		}
	}
	var entries []fs.Entry
	for _, c := range f.children() {
		entries = append(entries, fs.Entry{Name: c.name, Type: c.node.kind()})
	}
	return entries, nil
}

// A link has a target of known length.
type link struct {
	modified time.Time
	size     int
	waits    bool // reading it may
	target   func(context.Context) (string, error)
	steadiness
}

func (link) kind() uint32 { return syscall.S_IFLNK }

func (l link) Stat(context.Context) (fs.Attr, error) {
	attr, err := l.describe(newAttr(syscall.S_IFLNK|0o777, int64(l.size), l.modified, fs.Live))
	if l.waits {
		attr.Caching, attr.Steady = fs.Direct, false
	}
	return attr, err
}

func (l link) Readlink(ctx context.Context) (string, error) {
	if _, err := l.Stat(ctx); err != nil {
		return "", err
	}
	return l.target(ctx)
}
