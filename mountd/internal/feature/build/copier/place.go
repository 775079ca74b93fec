// Package copier does to file trees what a Dockerfile's COPY, ADD and WORKDIR
// do. Each tree is a root of its own: no link or name leads out of it.
package copier

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	maxLinks    = 40
	permissions = 0o7777
)

// A place is a node and the way to it, which has no link in it.
type place struct {
	node   fs.Node
	attr   fs.Attr
	path   string
	parent *place // nil for the root
}

func (p *place) isDir() bool { return p.attr.Type() == syscall.S_IFDIR }

// as asks a node for one of the interfaces of package fs.
func as[T any](node any) (T, error) {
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
	return &place{node: node, attr: attr, path: path.Join(p.path, name), parent: p}, err
}

func (p *place) names(ctx context.Context) (names []string, err error) {
	dir, err := as[fs.Dir](p.node)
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

func (p *place) target(ctx context.Context) (string, error) {
	if p.attr.Type() != syscall.S_IFLNK {
		return "", nil
	}
	link, err := as[fs.Link](p.node)
	if err != nil {
		return "", err
	}
	return link.Readlink(ctx)
}

// xattrs returns pairs of a name and a value, by name.
func (p *place) xattrs(ctx context.Context) (pairs [][2]string, err error) {
	node, ok := p.node.(fs.XattrReader)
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

// read gives use the content of a regular file.
func (p *place) read(ctx context.Context, use func(io.Reader) error) error {
	file, err := as[fs.File](p.node)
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

// resolve follows a path and all its links as far as it exists. It returns the
// last place that does, and the names below that which are missing.
func resolve(ctx context.Context, root fs.Dir, name string) (at *place, missing []string, err error) {
	attr, err := root.Stat(ctx)
	if err != nil {
		return nil, nil, err
	}
	top := &place{node: root, attr: attr, path: "/"}
	at = top
	for names, links := strings.Split(name, "/"), 0; len(names) > 0; {
		step := names[0]
		names = names[1:]
		switch {
		case step == ".." && len(missing) > 0:
			missing = missing[:len(missing)-1]
		case step == ".." && at != top:
			at = at.parent
		case step == "" || step == "." || step == "..":
		case len(missing) > 0:
			missing = append(missing, step)
		default:
			next, err := at.child(ctx, step)
			if fs.Errno(err) == syscall.ENOENT {
				missing = []string{step}
				continue
			}
			if err != nil {
				return nil, nil, about(name, err)
			}
			if next.attr.Type() != syscall.S_IFLNK {
				at = next
				continue
			}
			if links++; links > maxLinks {
				return nil, nil, about(name, syscall.ELOOP)
			}
			target, err := next.target(ctx)
			if err != nil {
				return nil, nil, about(name, err)
			}
			if path.IsAbs(target) {
				at = top
			}
			names = append(strings.Split(target, "/"), names...)
		}
	}
	return at, missing, nil
}

// about quotes the path, which a guest may have chosen.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300q: %w", name, err)
}

// ReadFile returns up to most bytes of a regular file.
func ReadFile(ctx context.Context, root fs.Dir, name string, most int64) (text []byte, err error) {
	at, missing, err := resolve(ctx, root, name)
	switch {
	case err != nil:
		return nil, err
	case len(missing) > 0 || at.attr.Type() != syscall.S_IFREG:
		return nil, about(name, syscall.ENOENT)
	}
	err = at.read(ctx, func(r io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(r, most))
		return err
	})
	return text, err
}
