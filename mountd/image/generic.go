package image

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// genericModules make a guest a 9P client over TCP.
func genericModules() []string {
	return []string{"virtio_mmio", "virtio_net", "9pnet_fd", "9p"}
}

// GenericKernel returns the path of Debian's generic kernel, which unlike a
// sandbox's has a 9P client, and an initramfs for it. That holds init, a static
// /busybox and /modules/*.ko, to be loaded in name order.
func (c Cache) GenericKernel(ctx context.Context, init []byte) (path string, initramfs []byte, err error) {
	e, err := c.entry("generic-kernel")
	if err != nil {
		return "", nil, err
	}
	rec, err := e.ensure(ctx, buildGenericKernel)
	if err != nil {
		return "", nil, err
	}
	modules, err := loadModules(filepath.Join(e.dir, moduleRoot, rec.Version), genericModules())
	if err != nil {
		return "", nil, err
	}
	busybox, err := os.ReadFile(filepath.Join(e.dir, "busybox"))
	if err != nil {
		return "", nil, err
	}
	return filepath.Join(e.dir, "vmlinux"), packInitramfs(append(modules, file{"init", init}, file{"busybox", busybox})), nil
}

func buildGenericKernel(ctx context.Context, b *build) (record, error) {
	debian, err := openArchive(ctx, b, debian12())
	if err != nil {
		return record{}, err
	}
	deb, err := debian.download(ctx, "busybox-static")
	if err != nil {
		return record{}, err
	}
	err = readDeb(ctx, deb, func(header *tar.Header, r io.Reader) error {
		if !strings.HasSuffix(header.Name, "/bin/busybox") {
			return nil
		}
		program, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(b.out, "busybox"), program, 0o644)
	})
	if err != nil {
		return record{}, err
	}
	return fetchKernel(ctx, b, debian, "linux-image-amd64")
}
