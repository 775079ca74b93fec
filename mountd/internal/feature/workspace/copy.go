package workspace

import (
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/hostdir"
)

// Copy copies the host's folder into the guest's, with permissions, times and
// links. It leaves out sockets, FIFOs, devices and mount points.
func Copy(ctx context.Context, host string, guest fs.Dir) (Baseline, error) {
	root, err := hostdir.Open(host)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	levels, err := scan(ctx, root)
	if err != nil {
		return nil, err
	}
	t := transfer{full: errTooLarge()}
	t.room.Store(maxBytes)
	copied := records{}
	made := map[string]fs.Node{".": guest}
	for _, level := range levels {
		nodes, stamps := make([]fs.Node, len(level)), make([]stamp, len(level))
		err := each(ctx, level, func(ctx context.Context, i int, f *file) (err error) {
			if nodes[i], err = t.overwrite(ctx, made[path.Dir(f.path)], f); err == nil {
				stamps[i], err = stampCopy(ctx, nodes[i], f)
			}
			return about(f.path, err)
		})
		if err != nil {
			return nil, err
		}
		for i, f := range level {
			made[f.path], copied[f.path] = nodes[i], record{f.version, f.stamp, stamps[i]}
		}
	}
	// Filling a folder moves its time, so these come last.
	folders := slices.DeleteFunc(slices.Concat(levels...), func(f *file) bool { return !f.isFolder() })
	err = each(ctx, folders, func(ctx context.Context, _ int, f *file) error {
		return about(f.path, setTime(ctx, made[f.path], f))
	})
	if err != nil {
		return nil, err
	}
	return newHistory(copied).encode()
}

// overwrite is put for a folder that the guest's image may have filled already.
func (t *transfer) overwrite(ctx context.Context, dir fs.Node, src *file) (fs.Node, error) {
	name := path.Base(src.path)
	node, err := t.put(ctx, dir, name, src)
	if !errors.Is(err, syscall.EEXIST) {
		return node, err
	}
	folder, err := as[fs.Dir](dir)
	if err != nil {
		return nil, err
	}
	node, attr, err := folder.Lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	isFolder := attr.Type() == syscall.S_IFDIR
	if isFolder && src.isFolder() {
		return node, change(ctx, node, fs.Change{Perm: new(src.perm())})
	}
	if err := remove(ctx, dir, name, isFolder); err != nil {
		return nil, err
	}
	return t.put(ctx, dir, name, src)
}

func remove(ctx context.Context, dir fs.Node, name string, isFolder bool) error {
	remover, err := as[fs.Remover](dir)
	if err != nil {
		return err
	}
	return remover.Remove(ctx, name, isFolder)
}
