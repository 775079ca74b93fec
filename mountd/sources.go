package mountd

import (
	"cmp"
	"context"
	"io"
	"log/slog"

	"harness/mountd/image"
	"harness/mountd/internal/backend"
	"harness/mountd/internal/sandbox"
	"harness/vmm"
)

func imageCache(progress io.Writer) (image.Cache, error) {
	dir, err := image.DefaultDir()
	return image.Cache{Dir: dir, Progress: progress}, err
}

// images shows the image cache to the core.
type images struct{ cache image.Cache }

func (i images) Kernel(ctx context.Context) (vmm.Kernel, string, error) {
	kernel, err := i.cache.Kernel(ctx)
	return vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd}, kernel.Digest, err
}

func (i images) Image(ctx context.Context, name string) (sandbox.Image, error) {
	found, err := i.cache.Image(ctx, name)
	return sandbox.Image{Digest: found.Digest, Env: found.Env, WorkDir: found.WorkDir, MinDisk: found.MinDisk,
		WriteDisk: func(ctx context.Context, size int64, path string) error {
			return i.cache.WriteDisk(ctx, found, size, path)
		}}, err
}

// backends is the chooser, with the home's setting in place of "the best".
type backends struct {
	*backend.Chooser
	preferred string
}

func (h Home) backends(cache image.Cache, log *slog.Logger) backends {
	return backends{preferred: h.Config.Backend, Chooser: backend.New(backend.Options{Home: h.Dir, Cache: cache, Log: log,
		Firecracker: h.Config.Firecracker, QEMU: h.Config.QEMU, ReleaseURL: h.Config.FirecrackerReleases})}
}

func (b backends) Backend(ctx context.Context, name string) (vmm.Backend, error) {
	return b.Chooser.Backend(ctx, cmp.Or(name, b.preferred))
}
