package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// Kernel is what a VMM boots.
type Kernel struct {
	// Version is the kernel's release, as uname -r prints it.
	Version string
	// Image is the path of the kernel, an uncompressed ELF file.
	Image string
	// Initrd is the path of the initramfs. It stays for at least a day after
	// the call that returned it, so ask again for each boot.
	Initrd string
	// Modules is the folder that a guest should see as /lib/modules/Version.
	Modules string
	// Digest changes with the kernel and with init.
	Digest string
}

// Kernel returns the guest kernel and an initramfs for the cache's init,
// building them if need be.
func (c Cache) Kernel(ctx context.Context) (Kernel, error) {
	initFiles, err := c.initFiles(ctx)
	if err != nil {
		return Kernel{}, err
	}
	e, err := c.entry("kernel")
	if err != nil {
		return Kernel{}, err
	}
	rec, err := e.ensure(ctx, buildKernel)
	if err != nil {
		return Kernel{}, err
	}
	k := Kernel{Version: rec.Version, Image: filepath.Join(e.dir, "vmlinux"), Digest: digestFiles(fmt.Sprint(rec.Digest, guestModules()), initFiles)}
	k.Modules = filepath.Join(e.dir, moduleRoot, rec.Version)
	k.Initrd = filepath.Join(filepath.Dir(e.dir), "initramfs", k.Digest+".cpio")
	err = ensureInitramfs(ctx, k.Initrd, func() ([]file, error) {
		modules, err := loadModules(ctx, k.Modules, guestModules())
		return append(initFiles, modules...), err
	})
	return k, err
}

const moduleRoot = "/lib/modules/"

// A file is a regular file held in memory.
type file struct {
	path string
	data []byte
}

func digestFiles(seed string, files []file) string {
	sum := sha256.New()
	fmt.Fprintln(sum, seed)
	for _, f := range files {
		fmt.Fprintf(sum, "%q %d\n", f.path, len(f.data))
		sum.Write(f.data)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func buildKernel(ctx context.Context, b *build) (record, error) {
	if err := require(depmod()); err != nil {
		return record{}, err
	}
	debian, err := openArchive(ctx, b)
	if err != nil {
		return record{}, err
	}
	return fetchKernel(ctx, b, debian, "linux-image-cloud-amd64")
}

// fetchKernel fills an entry with the kernel that a metapackage stands for.
func fetchKernel(ctx context.Context, b *build, debian archive, meta string) (record, error) {
	name, err := debian.dependency(ctx, meta)
	if err != nil {
		return record{}, err
	}
	b.step("downloading " + name)
	deb, err := debian.download(ctx, name)
	if err != nil {
		return record{}, err
	}
	b.step("unpacking")
	version, vmlinux, err := unpackKernel(ctx, deb, b.out)
	if err != nil {
		return record{}, err
	}
	if err := run(ctx, depmod().command(ctx, "--basedir", b.out, "--config", os.DevNull, version)); err != nil {
		return record{}, err
	}
	if err := os.WriteFile(filepath.Join(b.out, "vmlinux"), vmlinux, 0o644); err != nil {
		return record{}, err
	}
	return record{Version: version, Digest: digestFiles(version, []file{{"vmlinux", vmlinux}})}, nil
}

// unpackKernel returns the ELF file from a kernel package, and writes the
// package's whole module folder below out.
func unpackKernel(ctx context.Context, deb, out string) (version string, vmlinux []byte, err error) {
	var bzImage []byte
	err = readDeb(ctx, deb, func(header *tar.Header, r io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		}
		data, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		if release, ok := strings.CutPrefix(header.Name, "/boot/vmlinuz-"); ok {
			version, bzImage = release, data
		}
		name := strings.TrimPrefix(header.Name, "/usr")
		if !strings.HasPrefix(name, moduleRoot) {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(out+name), 0o755); err != nil {
			return err
		}
		return os.WriteFile(out+name, data, 0o644)
	})
	if err != nil {
		return "", nil, err
	}
	if bzImage == nil {
		return "", nil, fs.Errorf(syscall.ENOENT, "%s holds no kernel", filepath.Base(deb))
	}
	vmlinux, err = extractELF(ctx, bzImage)
	return version, vmlinux, err
}
