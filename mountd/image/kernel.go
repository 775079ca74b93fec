package image

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	xzfile "github.com/ulikunitz/xz"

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

// Kernel returns the newest guest kernel in the cache, and an initramfs for the
// cache's init. It builds a kernel only if there is none, so that a host whose
// sandboxes booted before an upgrade needs no network to boot them after it.
func (c Cache) Kernel(ctx context.Context) (Kernel, error) {
	program, err := c.initProgram(ctx)
	if err != nil {
		return Kernel{}, err
	}
	e, rec, err := c.ensureKernel(ctx, c.kernelRelease())
	if err != nil {
		return Kernel{}, err
	}
	k := Kernel{Version: rec.Version, Image: filepath.Join(e.dir, "vmlinux"), Digest: program.digest(fmt.Sprint(rec.Digest, guestModules()))}
	k.Modules = filepath.Join(e.dir, moduleRoot, rec.Version)
	k.Initrd = filepath.Join(filepath.Dir(e.dir), "initramfs", k.Digest+".cpio")
	err = ensureInitramfs(ctx, k.Initrd, func() ([]file, error) {
		modules, err := loadModules(k.Modules, guestModules())
		return slices.Concat(program.files, modules), err
	})
	return k, err
}

// kernelRelease returns the release whose kernel guests boot.
func (c Cache) kernelRelease() release {
	for _, r := range releases() {
		if c.has(r.kernel) {
			return r
		}
	}
	return currentRelease()
}

// renewKernel keeps the current Debian from booting an older release's kernel.
func (c Cache) renewKernel(ctx context.Context, image recipe) error {
	current := currentRelease()
	if image.debian == nil || image.debian.suite != current.suite || c.kernelRelease().suite == current.suite {
		return nil
	}
	if _, _, err := c.ensureKernel(ctx, current); err != nil {
		return fmt.Errorf("the image %s is Debian 13, and the one that was cached is debian12: %w", image.name, err)
	}
	return nil
}

func (c Cache) ensureKernel(ctx context.Context, r release) (entry, record, error) {
	e, err := c.entry(r.kernel)
	if err != nil {
		return e, record{}, err
	}
	e.name = "kernel"
	rec, err := e.ensure(ctx, r.buildKernel)
	return e, rec, err
}

// Modules returns the folder that a guest running that version of the kernel
// should see as /lib/modules/VERSION. If the cache has no kernel of the version's
// Debian release, it builds one. The error is ENOENT if that is another version.
func (c Cache) Modules(ctx context.Context, version string) (string, error) {
	for _, r := range releases() {
		if !strings.HasPrefix(version, r.series) || !strings.HasSuffix(version, "-cloud-amd64") {
			continue
		}
		e, rec, err := c.ensureKernel(ctx, r)
		if err != nil {
			return "", err
		}
		if rec.Version == version {
			return filepath.Join(e.dir, moduleRoot, rec.Version), nil
		}
	}
	return "", fs.Errorf(syscall.ENOENT, "the cache has no modules for the kernel %.80q", version)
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

func (r release) buildKernel(ctx context.Context, b *build) (record, error) {
	if err := require(depmod()); err != nil {
		return record{}, err
	}
	debian, err := openArchive(ctx, b, r)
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
		return writeModuleFile(out+name, data)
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

// writeModuleFile unpacks a module, so that any image's modprobe can load it.
func writeModuleFile(path string, data []byte) error {
	path, packed := strings.CutSuffix(path, ".xz")
	if packed {
		plain, err := xzfile.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = io.ReadAll(plain)
		}
		if err != nil {
			return fs.Errorf(syscall.ENOEXEC, "cannot unpack the module %s: %v", filepath.Base(path), err)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
