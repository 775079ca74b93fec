package image

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// kernelCache is a new cache that borrows the default one's kernel. Its init
// is a dynamically linked program.
func kernelCache(t *testing.T) Cache {
	shared, _, err := Cache{Progress: t.Output()}.ensureKernel(t.Context(), currentRelease())
	check(t, err)
	c := Cache{Dir: t.TempDir(), Init: "/bin/true"}
	check(t, os.Symlink(shared.dir, filepath.Join(c.Dir, filepath.Base(shared.dir))))
	return c
}

func busyboxCpio(t *testing.T, archive, dir string, args ...string) string {
	cmd := exec.Command("busybox", append([]string{"cpio", "-F", archive}, args...)...)
	cmd.Dir = dir
	out, err := output(t.Context(), cmd)
	check(t, err)
	return string(out)
}

func TestKernelIsAnELFFileOfItsVersion(t *testing.T) {
	k, err := kernelCache(t).Kernel(t.Context())
	check(t, err)
	vmlinux, err := os.ReadFile(k.Image)
	check(t, err)
	_, err = elf.NewFile(bytes.NewReader(vmlinux))
	check(t, err)
	if !strings.HasSuffix(k.Version, "-cloud-amd64") || !bytes.Contains(vmlinux, []byte("Linux version "+k.Version+" ")) {
		t.Errorf("the kernel is not version %q", k.Version)
	}
}

func TestInitramfsHoldsInitLibrariesAndOrderedModules(t *testing.T) {
	c := kernelCache(t)
	k, err := c.Kernel(t.Context())
	check(t, err)
	dir := t.TempDir()
	if list := busyboxCpio(t, k.Initrd, dir, "-tv"); !strings.Contains(list, "crw-------") || !strings.Contains(list, "dev/console") {
		t.Errorf("no console in:\n%s", list)
	}
	busyboxCpio(t, k.Initrd, dir, "-id", "init", "modules/*", "lib*", "usr*")

	for inside, outside := range map[string]string{"init": c.Init, "lib64/ld-linux-x86-64.so.2": "/lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6": "/lib/x86_64-linux-gnu/libc.so.6"} {
		got, err := os.ReadFile(filepath.Join(dir, inside))
		if os.IsNotExist(err) {
			got, err = os.ReadFile(filepath.Join(dir, "usr", inside))
		}
		check(t, err)
		want, err := os.ReadFile(outside)
		check(t, err)
		if !bytes.Equal(got, want) {
			t.Errorf("%s differs from %s", inside, outside)
		}
	}

	modules, err := filepath.Glob(filepath.Join(dir, "modules", "*"))
	check(t, err)
	var loaded []string
	dependencies := 0
	for _, module := range modules {
		data, err := os.ReadFile(module)
		check(t, err)
		needs, err := moduleDependencies(data)
		check(t, err)
		for _, need := range needs {
			dependencies++
			if !slices.Contains(loaded, need) {
				t.Errorf("%s comes before %s", module, need)
			}
		}
		loaded = append(loaded, moduleName(module)[len("00-"):])
	}
	for _, name := range []string{"virtio_mmio", "virtio_blk", "virtio_balloon", "vsock", "vmw_vsock_virtio_transport", "tun"} {
		if !slices.Contains(loaded, name) || dependencies == 0 {
			t.Errorf("%s is not among %q, with %d dependencies", name, loaded, dependencies)
		}
	}
}

func TestDigestFollowsTheInit(t *testing.T) {
	c := kernelCache(t)
	kernelFor := func(program string) Kernel {
		c.Init = program
		k, err := c.Kernel(t.Context())
		check(t, err)
		return k
	}
	first, other, again := kernelFor("/bin/true"), kernelFor("/bin/false"), kernelFor("/bin/true")
	if first != again || first.Digest == other.Digest || first.Initrd == other.Initrd {
		t.Errorf("got %v, then %v, then %v", first, other, again)
	}
}

func TestMemoNoticesARewrittenInit(t *testing.T) {
	static, err := exec.LookPath("busybox")
	check(t, err)
	program, err := os.ReadFile(static)
	check(t, err)
	c := kernelCache(t)
	c.Init = filepath.Join(t.TempDir(), "init")
	remembering := c
	remembering.Memo = &Memo{}
	for range 2 {
		program = append(program, 0)
		check(t, os.WriteFile(c.Init, program, 0o755))
		want, err := c.Kernel(t.Context())
		check(t, err)
		for range 2 {
			check(t, os.Remove(want.Initrd))
			got, err := remembering.Kernel(t.Context())
			if _, missing := os.Stat(got.Initrd); got != want || err != nil || missing != nil {
				t.Fatalf("got %v (%v, %v), and without a memo %v", got, err, missing, want)
			}
		}
	}
}

func TestUnusableInitIsRefusedBeforeAnyDownload(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	t.Setenv("PATH", t.TempDir())
	_, err := c.Kernel(t.Context())
	wantError(t, err, syscall.ENOENT, initName, "make build")

	c.Init = filepath.Join(t.TempDir(), "script")
	check(t, os.WriteFile(c.Init, []byte("#!/bin/sh\n"), 0o755))
	_, err = c.Kernel(t.Context())
	wantError(t, err, syscall.ENOEXEC, c.Init)
	wantFiles(t, c.Dir)
}

func TestOnlyLongUnusedInitramfsFilesArePruned(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "initramfs")
	use := func(name string) {
		check(t, ensureInitramfs(t.Context(), filepath.Join(dir, name), func() ([]file, error) { return nil, nil }))
	}
	for i := range 5 {
		use(fmt.Sprint(i))
	}
	wantFiles(t, dir, "0", "1", "2", "3", "4")

	for i := range 5 {
		then := time.Now().Add(time.Duration(i-10) * initramfsGrace)
		check(t, os.Chtimes(filepath.Join(dir, fmt.Sprint(i)), then, then))
	}
	use("0")
	use("5")
	wantFiles(t, dir, "0", "4", "5")
}

func TestMissingModuleIsNamed(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "modules.builtin"), []byte("kernel/fs/ext4/ext4.ko\n"), 0o644))
	_, err := loadModules(dir, []string{"ext4", "tun"})
	wantError(t, err, syscall.ENOENT, "module tun")
}

func TestModuleFolderIsWholeAndIndexed(t *testing.T) {
	k, err := kernelCache(t).Kernel(t.Context())
	check(t, err)
	for name, text := range map[string]string{
		"modules.dep":                    "kernel/net/bridge/br_netfilter.ko: kernel/net/bridge/bridge.ko",
		"modules.alias":                  "alias fs-overlay overlay",
		"modules.builtin":                "ext4.ko",
		"kernel/fs/overlayfs/overlay.ko": "vermagic=" + k.Version,
	} {
		data, err := os.ReadFile(filepath.Join(k.Modules, name))
		if check(t, err); !bytes.Contains(data, []byte(text)) {
			t.Errorf("%s lacks %q", name, text)
		}
	}
}
