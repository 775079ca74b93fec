package sshd

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	maxLinks = 40
	maxPath  = 4096
)

// A place is where a path leads. Only its last name may be missing.
type place struct {
	path   string // without links
	parent fs.Node
	name   string
	node   fs.Node // nil if it is missing
	attr   fs.Attr
}

// walk resolves an absolute path as the guest's kernel would: an absolute link
// starts at root, and ".." stops there. It follows a last link if follow is set.
func walk(ctx context.Context, root fs.Dir, path string, follow bool) (place, error) {
	trail := []place{{node: root, attr: fs.Attr{Mode: syscall.S_IFDIR}}}
	names := strings.Split(path, "/")
	for links := 0; len(names) > 0; {
		name, here := names[0], trail[len(trail)-1]
		names = names[1:]
		if name == "" {
			continue
		}
		dir, isDir := here.node.(fs.Dir)
		switch {
		case here.node == nil:
			return place{}, syscall.ENOENT
		case !isDir || here.attr.Type() != syscall.S_IFDIR:
			return place{}, syscall.ENOTDIR
		case name == ".":
			continue
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		case !fs.ValidName(name) || len(here.path) > maxPath:
			return place{}, syscall.ENAMETOOLONG
		}
		next := place{path: here.path + "/" + name, parent: dir, name: name}
		node, attr, err := dir.Lookup(ctx, name)
		if err == nil {
			next.node, next.attr = node, attr
		} else if !errors.Is(err, syscall.ENOENT) {
			return place{}, err
		}
		if next.attr.Type() != syscall.S_IFLNK || !follow && len(names) == 0 {
			trail = append(trail, next)
			continue
		}
		if links++; links > maxLinks {
			return place{}, syscall.ELOOP
		}
		target, err := readlink(ctx, next)
		if err != nil {
			return place{}, err
		}
		if strings.HasPrefix(target, "/") {
			trail = trail[:1]
		}
		names = append(strings.Split(target, "/"), names...)
	}
	if len(trail) > 1 {
		return trail[len(trail)-1], nil
	}
	attr, err := root.Stat(ctx)
	return place{path: "/", node: root, attr: attr}, err
}

func readlink(ctx context.Context, at place) (string, error) {
	link, ok := at.node.(fs.Link)
	if !ok || at.attr.Type() != syscall.S_IFLNK {
		return "", syscall.EINVAL
	}
	target, err := link.Readlink(ctx)
	if len(target) > maxPath {
		return "", syscall.ENAMETOOLONG
	}
	return target, err
}
