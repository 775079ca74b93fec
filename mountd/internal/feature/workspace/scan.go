package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"harness/fs"
)

const (
	maxFiles     = 500_000
	maxDepth     = 128
	maxPathBytes = 128 << 20 // of all paths together
	maxBytes     = 64 << 30  // of all files together

	// workers hides the time that each call to a guest takes.
	workers = 16
)

// each works on the items concurrently, until the first error.
func each[T any](ctx context.Context, items []T, work func(context.Context, int, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(workers, len(items)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := work(ctx, i, items[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// about names the file that an error concerns.
func about(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q in the workspace: %w", path, err)
}

// A census holds a scan to the limits.
type census struct{ files, pathBytes, bytes atomic.Int64 }

// scan returns the folders, files and links below root, one depth after another.
func scan(ctx context.Context, root fs.Dir) (levels [][]*file, err error) {
	var count census
	for folders := []*file{{path: ".", node: root}}; len(folders) > 0; {
		listings := make([][]*file, len(folders))
		err := each(ctx, folders, func(ctx context.Context, i int, folder *file) (err error) {
			listings[i], err = count.list(ctx, folder)
			return about(folder.path, err)
		})
		if err != nil {
			return nil, err
		}
		level := slices.Concat(listings...)
		if len(level) > 0 && len(levels) == maxDepth {
			return nil, about(level[0].path, fs.Errorf(syscall.EFBIG, "it is more than %d folders deep", maxDepth))
		}
		if err := each(ctx, level, count.look); err != nil {
			return nil, err
		}
		level = slices.DeleteFunc(level, func(f *file) bool { return !f.isFolder() && !f.isRegular() && !f.isLink() })
		levels = append(levels, level)
		folders = slices.DeleteFunc(slices.Clone(level), func(f *file) bool { return !f.isFolder() })
	}
	return levels, nil
}

// list returns files that hold only a path, and the node of their folder.
func (c *census) list(ctx context.Context, folder *file) ([]*file, error) {
	dir, err := as[fs.Dir](folder.node)
	if err != nil {
		return nil, err
	}
	entries, err := dir.List(ctx)
	if err != nil {
		return nil, err
	}
	var files []*file
	for _, entry := range entries {
		if !fs.ValidName(entry.Name) {
			return nil, fs.Errorf(syscall.EPROTO, "it lists the impossible name %q", entry.Name)
		}
		name := path.Join(folder.path, entry.Name)
		if c.files.Add(1) > maxFiles || c.pathBytes.Add(int64(len(name))) > maxPathBytes {
			return nil, fs.Errorf(syscall.EFBIG, "a workspace holds at most %d files, with %d MiB of paths: remove some", maxFiles, maxPathBytes>>20)
		}
		files = append(files, &file{path: name, node: dir})
	}
	return files, nil
}

// look fills in a listed file. One that is gone, or is a mount point, stays absent.
func (c *census) look(ctx context.Context, _ int, f *file) error {
	node, attr, err := f.node.(fs.Dir).Lookup(ctx, path.Base(f.path))
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EXDEV) {
		return nil
	}
	if err != nil {
		return about(f.path, err)
	}
	*f = *newFile(f.path, node, attr)
	if f.length < 0 || f.length > maxBytes || c.bytes.Add(f.length) > maxBytes {
		return about(f.path, errTooLarge())
	}
	return nil
}

func errTooLarge() error {
	return fs.Errorf(syscall.EFBIG, "a workspace holds at most %d GiB: remove some files", maxBytes>>30)
}

// find looks a path up. What lies behind a link or a file is absent, and what
// lies at or behind a mount point is of a type that equals no other.
func find(ctx context.Context, root fs.Dir, name string) (*file, error) {
	var node fs.Node = root
	attr := fs.Attr{Mode: syscall.S_IFDIR}
	for step := range strings.SplitSeq(name, "/") {
		if step == "." {
			continue
		}
		dir, ok := node.(fs.Dir)
		if !ok || attr.Type() != syscall.S_IFDIR {
			return &file{path: name}, nil
		}
		var err error
		switch node, attr, err = dir.Lookup(ctx, step); {
		case errors.Is(err, syscall.ENOENT):
			return &file{path: name}, nil
		case errors.Is(err, syscall.EXDEV):
			return &file{path: name, version: version{Mode: syscall.S_IFMT}}, nil
		case err != nil:
			return nil, err
		}
	}
	return newFile(name, node, attr), nil
}
