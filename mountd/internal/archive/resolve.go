// Package archive carries files between a tar stream and a guest's tree, with
// their modes, times and link targets. Paths mean what they mean in the guest:
// no link or name leads out of the tree that is given. They start at its root.
package archive

import (
	"context"
	"fmt"
	"path"
	"strings"
	"syscall"

	"harness/fs"
)

const maxLinks = 40

// A place is a node and the way to it.
type place struct {
	node   fs.Node
	attr   fs.Attr
	path   string
	parent *place // nil for the root
}

func (p *place) isDir() bool { return p.attr.Type() == syscall.S_IFDIR }

// as asks a node for one of the interfaces of package fs.
func as[T any](node fs.Node) (T, error) {
	able, ok := node.(T)
	if !ok {
		return able, syscall.EOPNOTSUPP
	}
	return able, nil
}

func (p *place) child(ctx context.Context, name string) (*place, error) {
	dir, ok := p.node.(fs.Dir)
	switch {
	case !ok || !p.isDir():
		return nil, syscall.ENOTDIR
	case len(p.path)+len(name) >= syscall.PathMax:
		return nil, syscall.ENAMETOOLONG
	case !fs.ValidName(name):
		return nil, syscall.EINVAL
	}
	node, attr, err := dir.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	return &place{node: node, attr: attr, path: path.Join(p.path, name), parent: p}, nil
}

func (p *place) target(ctx context.Context) (string, error) {
	link, err := as[fs.Link](p.node)
	if err != nil {
		return "", err
	}
	return link.Readlink(ctx)
}

// walk follows a path as the guest's kernel would. A link in last place is
// followed only with follow, or if a slash comes after it.
func (p *place) walk(ctx context.Context, name string, follow bool) (*place, error) {
	at := p.startOf(name)
	for names, links := strings.Split(name, "/"), 0; len(names) > 0; {
		step := names[0]
		names = names[1:]
		if !at.isDir() {
			return nil, syscall.ENOTDIR
		}
		if step == ".." && at.parent != nil {
			at = at.parent
		}
		if step == "" || step == "." || step == ".." {
			continue
		}
		next, err := at.child(ctx, step)
		if err != nil {
			return nil, err
		}
		if next.attr.Type() != syscall.S_IFLNK || len(names) == 0 && !follow {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return nil, syscall.ELOOP
		}
		target, err := next.target(ctx)
		if err != nil {
			return nil, err
		}
		at, names = at.startOf(target), append(strings.Split(target, "/"), names...)
	}
	return at, nil
}

func (p *place) startOf(name string) *place {
	for path.IsAbs(name) && p.parent != nil {
		p = p.parent
	}
	return p
}

func find(ctx context.Context, root fs.Dir, name string, follow bool) (*place, error) {
	attr, err := root.Stat(ctx)
	if err != nil {
		return nil, err
	}
	found, err := (&place{node: root, attr: attr, path: "/"}).walk(ctx, name, follow)
	return found, about(name, err)
}

// about quotes the path, which the guest may have chosen.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300q: %w", name, err)
}
