package mountd

import (
	"cmp"
	"context"
	"io"
	"log/slog"

	"harness/mountd/image"
	"harness/mountd/internal/core/backend"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm"
)

func imageCache(progress io.Writer) (image.Cache, error) {
	dir, err := image.DefaultDir()
	return image.Cache{Dir: dir, Progress: progress, Memo: &image.Memo{}}, err
}

// backends is the chooser, with the home's setting in place of "the best".
type backends struct {
	*backend.Chooser
	preferred string
}

var _ sandbox.Provider = backends{}

func (h Home) backends(cache image.Cache, log *slog.Logger) backends {
	return backends{preferred: h.Config.Backend, Chooser: backend.New(backend.Options{Home: h.Dir, Cache: cache, Log: log, Settings: h.Config.Backends})}
}

func (b backends) Backend(ctx context.Context, name string) (vmm.Backend, error) {
	return b.Chooser.Backend(ctx, cmp.Or(name, b.preferred))
}

func (b backends) Provide(ctx context.Context, name string) {
	b.Chooser.Provide(ctx, cmp.Or(name, b.preferred))
}
