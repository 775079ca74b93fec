package copier

import (
	"context"
	"path"

	"harness/fs"
)

// Empty makes the path a folder that holds nothing.
func (d Destination) Empty(ctx context.Context) error {
	dir, err := d.folder(ctx, d.Path)
	if err != nil {
		return err
	}
	return dir.empty(ctx)
}

func (p *place) empty(ctx context.Context) error {
	names, err := p.names(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		var child *place
		if child, err = p.child(ctx, names[i]); err == nil {
			err = child.remove(ctx)
		}
	}
	return err
}

// remove removes anything but the root, with all that it holds.
func (p *place) remove(ctx context.Context) error {
	remover, err := as[fs.Remover](p.parent.node)
	if err == nil && p.isDir() {
		err = p.empty(ctx)
	}
	if err != nil {
		return err
	}
	return remover.Remove(ctx, path.Base(p.path), p.isDir())
}
