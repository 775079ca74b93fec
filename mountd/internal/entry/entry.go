// Package entry reads what a file tree has at a path, to compare it with what
// another tree has there. It never follows a link: below a link, as below a
// file, there is nothing.
package entry

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
)

// An Entry is a node and its attributes. The zero Entry stands for nothing.
type Entry struct {
	Node fs.Node
	fs.Attr
}

// Find returns what is at a clean path below root.
func Find(ctx context.Context, root fs.Dir, path string) (Entry, error) {
	attr, err := root.Stat(ctx)
	if err != nil {
		return Entry{}, err
	}
	return Entry{root, attr}.Below(ctx, path)
}

// Below returns what is at a clean path below e.
func (e Entry) Below(ctx context.Context, path string) (Entry, error) {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		if !e.IsFolder() {
			return Entry{}, nil
		}
		node, attr, err := e.Node.(fs.Dir).Lookup(ctx, name)
		if fs.Errno(err) == syscall.ENOENT {
			return Entry{}, nil
		}
		if err != nil {
			return Entry{}, err
		}
		e = Entry{node, attr}
	}
	return e, ctx.Err()
}

// Exists reports whether anything is there.
func (e Entry) Exists() bool { return e.Node != nil }

// IsFolder reports whether it is a folder.
func (e Entry) IsFolder() bool { return e.Type() == syscall.S_IFDIR }

// IsFile reports whether it is a regular file.
func (e Entry) IsFile() bool { return e.Type() == syscall.S_IFREG }

// IsLink reports whether it is a symbolic link.
func (e Entry) IsLink() bool { return e.Type() == syscall.S_IFLNK }

// Perm returns the mode without the type.
func (e Entry) Perm() uint32 { return e.Mode &^ syscall.S_IFMT }

// List returns a folder's entries, and none for anything else.
func (e Entry) List(ctx context.Context) ([]fs.Entry, error) {
	if !e.IsFolder() {
		return nil, nil
	}
	return e.Node.(fs.Dir).List(ctx)
}

// Xattrs returns the extended attributes.
func (e Entry) Xattrs(ctx context.Context) (map[string]string, error) {
	reader, ok := e.Node.(fs.XattrReader)
	if !ok {
		return nil, nil
	}
	names, err := reader.ListXattrs(ctx)
	if err != nil {
		return nil, err
	}
	xattrs := make(map[string]string, len(names))
	for _, name := range names {
		value, err := reader.GetXattr(ctx, name)
		if err != nil {
			return nil, err
		}
		xattrs[name] = string(value)
	}
	return xattrs, nil
}
