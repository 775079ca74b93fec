package image

import (
	"context"
	"os"
	"path/filepath"
)

// Archive opens the files of an addition as a tar archive, for a guest that was
// made without it. It builds them if the cache lacks them.
func (c Cache) Archive(ctx context.Context, a Addition) (*os.File, error) {
	p := part{a.Name, a.Dir + "\n" + a.Version, a.writeFiles}
	e, err := c.entry(p.entryName())
	if err != nil {
		return nil, err
	}
	e.name = p.name
	if _, err := e.ensure(ctx, p.build); err != nil {
		return nil, err
	}
	return os.Open(filepath.Join(e.dir, partArchive))
}
