package copier

import (
	"context"
	"path"

	"harness/fs"
	"harness/mountd/internal/place"
)

// Empty makes the path a folder that holds nothing.
func (d Destination) Empty(ctx context.Context) error {
	dir, err := d.folder(ctx, d.Path)
	if err != nil {
		return err
	}
	return empty(ctx, dir)
}

func empty(ctx context.Context, p *place.Place) error {
	names, err := p.Names(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		var child *place.Place
		if child, err = p.Child(ctx, names[i]); err == nil {
			err = removeAll(ctx, child)
		}
	}
	return err
}

// removeAll removes anything but the root, with all that it holds.
func removeAll(ctx context.Context, p *place.Place) error {
	remover, err := place.As[fs.Remover](p.Parent.Node)
	if err == nil && p.IsDir() {
		err = empty(ctx, p)
	}
	if err != nil {
		return err
	}
	return remover.Remove(ctx, path.Base(p.Path), p.IsDir())
}
