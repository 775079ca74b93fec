package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAdditionsAreMadeOnceAndGoOnAnyImage(t *testing.T) {
	cache, base, fills := Cache{Dir: t.TempDir()}, t.TempDir(), 0
	check(t, os.WriteFile(filepath.Join(base, "own"), []byte("the image's"), 0o600))
	tool := Addition{Name: "tool", Dir: "/opt/harness/tool", Version: "1", Fill: func(_ context.Context, folder string) error {
		fills++
		return errors.Join(os.WriteFile(filepath.Join(folder, "run"), []byte("added"), 0o700), os.Symlink("run", filepath.Join(folder, "link")))
	}}
	extend := func(name string) Image {
		t.Helper()
		img, err := cache.Extend(t.Context(), name, []Addition{tool})
		check(t, err)
		return img
	}
	first := extend(base)
	disk := filepath.Join(t.TempDir(), "disk")
	check(t, cache.WriteDisk(t.Context(), first, first.MinDisk, disk))
	for request, want := range map[string]string{"cat /own": "the image's", "cat /opt/harness/tool/run": "added"} {
		got, err := output(t.Context(), debugfs().command(t.Context(), "-R", request, disk))
		if err != nil || string(got) != want {
			t.Errorf("%s gave %q, %v", request, got, err)
		}
	}
	if extend(t.TempDir()); extend(base).Digest != first.Digest || fills != 1 {
		t.Errorf("the addition was made %d times", fills)
	}
	if tool.Version = "2"; extend(base).Digest == first.Digest || fills != 2 {
		t.Error("a new version was not made")
	}
	check(t, cache.Remove(t.Context(), base+"+tool"))
	if extend(base); fills != 3 {
		t.Error("a removed image kept its addition")
	}
	_, err := cache.Extend(t.Context(), base, []Addition{{Name: "browser", Packages: []string{"lynx"}}})
	if !errors.Is(err, syscall.ENOTSUP) {
		t.Errorf("packages on another image: %v", err)
	}
}
