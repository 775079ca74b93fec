// Package place finds and reads the files of a tree that may be hostile. Each tree
// is a root of its own: no link or name leads out of it.
package place

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"syscall"

	"harness/fs"
)

// A Place is a node and the way to it, which has no link in it.
type Place struct {
	Node   fs.Node
	Attr   fs.Attr
	Path   string
	Parent *Place // nil for the root
}

// Root returns the top of a tree.
func Root(ctx context.Context, root fs.Dir) (*Place, error) {
	attr, err := root.Stat(ctx)
	return &Place{Node: root, Attr: attr, Path: "/"}, err
}

// IsDir is false for a link to a folder.
func (p *Place) IsDir() bool { return p.Attr.Type() == syscall.S_IFDIR }

// As asks a node for one of the interfaces of package fs.
func As[T any](node any) (T, error) {
	able, ok := node.(T)
	if !ok {
		return able, syscall.EOPNOTSUPP
	}
	return able, nil
}

// Child follows no link.
func (p *Place) Child(ctx context.Context, name string) (*Place, error) {
	dir, ok := p.Node.(fs.Dir)
	switch {
	case !ok || !p.IsDir():
		return nil, syscall.ENOTDIR
	case len(p.Path)+len(name) >= syscall.PathMax:
		return nil, syscall.ENAMETOOLONG
	case !fs.ValidName(name):
		return nil, syscall.EINVAL
	}
	node, attr, err := dir.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Place{Node: node, Attr: attr, Path: path.Join(p.Path, name), Parent: p}, nil
}

// Names lists a folder, in order.
func (p *Place) Names(ctx context.Context) (names []string, err error) {
	dir, err := As[fs.Dir](p.Node)
	if err != nil {
		return nil, err
	}
	entries, err := dir.List(ctx)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	return names, err
}

// Target is "" for all but a link.
func (p *Place) Target(ctx context.Context) (string, error) {
	if p.Attr.Type() != syscall.S_IFLNK {
		return "", nil
	}
	link, err := As[fs.Link](p.Node)
	if err != nil {
		return "", err
	}
	return link.Readlink(ctx)
}

// Xattrs returns pairs of a name and a value, by name.
func (p *Place) Xattrs(ctx context.Context) (pairs [][2]string, err error) {
	node, ok := p.Node.(fs.XattrReader)
	if !ok {
		return nil, nil
	}
	names, err := node.ListXattrs(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		value, err := node.GetXattr(ctx, name)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, [2]string{name, string(value)})
	}
	return pairs, nil
}

// Read gives use the content of a regular file.
func (p *Place) Read(ctx context.Context, use func(io.Reader) error) error {
	file, err := As[fs.File](p.Node)
	if err != nil {
		return err
	}
	handle, err := file.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer handle.Close()
	var offset int64
	return use(readerFunc(func(buffer []byte) (int, error) {
		// A commit's files never wait, so they do not notice a revoked token.
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := handle.Read(ctx, buffer, offset)
		offset += int64(n)
		if n == 0 && err == nil {
			err = io.EOF
		}
		return n, err
	}))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// About quotes the path, which the guest may have chosen.
func About(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300q: %w", name, err)
}
