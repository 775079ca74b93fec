package mirror

import (
	"context"
	"errors"
	"path"
	"strings"
	"syscall"

	"harness/fs"
)

// A guestFile is what a guest's tree has at a path. The zero value is nothing.
type guestFile struct {
	node fs.Node
	attr fs.Attr
}

func topOf(root fs.Dir) guestFile { return guestFile{root, fs.Attr{Mode: syscall.S_IFDIR}} }

func (f guestFile) shape() version { return shape(f.attr.Mode, f.attr.Size) }

// folder returns nil for anything else, so no lookup goes through a link.
func (f guestFile) folder() fs.Dir {
	if dir, ok := f.node.(fs.Dir); ok && f.attr.Type() == syscall.S_IFDIR {
		return dir
	}
	return nil
}

func (f guestFile) find(ctx context.Context, below string) (guestFile, error) {
	for name := range strings.SplitSeq(below, "/") {
		dir := f.folder()
		if name == "." {
			continue
		}
		if dir == nil {
			return guestFile{}, nil
		}
		var err error
		if f.node, f.attr, err = dir.Lookup(ctx, name); errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EXDEV) {
			return guestFile{}, nil
		} else if err != nil {
			return guestFile{}, err
		}
	}
	return f, nil
}

func (f guestFile) list(ctx context.Context) ([]string, error) {
	dir := f.folder()
	if dir == nil {
		return nil, nil
	}
	entries, err := dir.List(ctx)
	names := make([]string, len(entries))
	for i, entry := range entries {
		if names[i] = entry.Name; !fs.ValidName(entry.Name) {
			return nil, fs.Errorf(syscall.EPROTO, "it lists the impossible name %q", entry.Name)
		}
	}
	return names, err
}

// open is a source.
func (f guestFile) open(ctx context.Context) (fs.Handle, error) {
	if link, ok := f.node.(fs.Link); ok && f.attr.Type() == syscall.S_IFLNK {
		target, err := link.Readlink(ctx)
		if err != nil {
			return nil, err
		}
		return fromBytes([]byte(target))(ctx)
	}
	if file, ok := f.node.(fs.File); ok && f.attr.Type() == syscall.S_IFREG {
		return file.Open(ctx, syscall.O_RDONLY)
	}
	return nil, errChanged
}

func (f guestFile) version(ctx context.Context) (version, error) {
	return source(f.open).summed(ctx, f.shape())
}

// sourceIn reads a path of a guest's tree.
func sourceIn(root fs.Dir, name string) source {
	return func(ctx context.Context) (fs.Handle, error) {
		f, err := topOf(root).find(ctx, path.Clean(name))
		if err != nil {
			return nil, err
		}
		return f.open(ctx)
	}
}

// as returns a node or a handle as one of its optional interfaces.
func as[T, From any](value From) (T, error) {
	able, ok := any(value).(T)
	if !ok {
		return able, fs.Errorf(syscall.ENOTSUP, "the folder cannot be used as a workspace")
	}
	return able, nil
}
