// Package rig gives the tests of any package what they need to boot a guest.
//
// Kernels and images come from the user's ordinary cache, and are built on
// first use. A failure ends the test. With -short, which make quick passes, a
// test that asks for anything here is skipped; otherwise none is.
//
// It is not internal because the tests of guest, vmm, mountd and cmd all use it.
package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"harness/mountd/image"
)

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a real guest, daemon or server")
	}
}

// Binary returns the path of "harness" or "harness-guest". It is the one in the
// folder $HARNESS_TEST_BIN if that is set, and is otherwise built for this test.
func Binary(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t)
	if dir := os.Getenv("HARNESS_TEST_BIN"); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			t.Fatalf("HARNESS_TEST_BIN must be the absolute path of what make build made: %v", err)
		}
		return path
	}
	// harness looks for its init beside itself. Without a VCS stamp, the same
	// source gives the same init, and so the same initramfs.
	dir := t.TempDir()
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "harness/cmd/harness-guest"}
	if name != "harness-guest" {
		args = append(args, "harness/cmd/"+name)
	}
	build := exec.Command("go", args...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, out)
	}
	return filepath.Join(dir, name)
}

// Kernel returns the guest kernel, with an initramfs around this tree's init.
func Kernel(t testing.TB) image.Kernel {
	t.Helper()
	cache := image.Cache{Init: Binary(t, "harness-guest"), Progress: t.Output()}
	kernel, err := cache.Kernel(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return kernel
}

// Disk returns the path of a new root disk, which is removed with the test.
func Disk(t testing.TB, imageName string, size int64) string {
	t.Helper()
	skipIfShort(t)
	cache := image.Cache{Progress: t.Output()}
	img, err := cache.Image(t.Context(), imageName)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "disk.ext4")
	if err := cache.WriteDisk(t.Context(), img, size, path); err != nil {
		t.Fatal(err)
	}
	return path
}
