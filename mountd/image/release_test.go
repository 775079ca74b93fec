package image

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
)

const oldKernel = "6.1.0-59-cloud-amd64"

// offlineCache holds the named entries, and its mirror has nothing.
func offlineCache(t *testing.T, records map[string]string) (c Cache, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.NotFound(w, r)
	}))
	t.Cleanup(mirror.Close)
	t.Setenv("HARNESS_MIRROR", mirror.URL+"/debian")
	setHostAptConfig(t, `Acquire::http::Proxy::127.0.0.1 "DIRECT";`)
	c = Cache{Dir: t.TempDir()}
	for name, text := range records {
		check(t, os.Mkdir(filepath.Join(c.Dir, name), 0o755))
		check(t, os.WriteFile(filepath.Join(c.Dir, name, recordName), []byte(text), 0o644))
	}
	return c, requests
}

func TestCacheOfDebian12KeepsWorkingOffline(t *testing.T) {
	c, requests := offlineCache(t, map[string]string{
		"kernel-v2": `{"digest": "k", "version": "` + oldKernel + `"}`, "debian-v2": `{"digest": "d"}`, "busybox-v2": `{"digest": "b"}`,
	})
	if got := c.kernelRelease().suite; got != "bookworm" {
		t.Errorf("guests would boot the kernel of %s", got)
	}
	_, err := c.Modules(t.Context(), oldKernel)
	check(t, err)
	for name, digest := range map[string]string{"debian12": "d", "busybox": "b"} {
		if img, err := c.Image(t.Context(), name); img.Digest != digest {
			t.Errorf("%s is %+v, %v", name, img, err)
		}
	}
	if requests.Load() != 0 {
		t.Error("the mirror was asked")
	}
	_, err = c.Image(t.Context(), "debian")
	wantError(t, err, syscall.EIO, "debian12", "check the network")
}

func TestEachKernelGetsItsOwnModules(t *testing.T) {
	const newKernel = "6.12.9+deb13-cloud-amd64"
	c, requests := offlineCache(t, map[string]string{"kernel13-v2": `{"digest": "k", "version": "` + newKernel + `"}`})
	if dir, err := c.Modules(t.Context(), newKernel); dir != filepath.Join(c.Dir, "kernel13-v2/lib/modules", newKernel) {
		t.Errorf("got %q, %v", dir, err)
	}
	for _, version := range []string{"", "6.12.8+deb13-cloud-amd64", "6.12./../..-cloud-amd64", "6.1.0-59-amd64", "5.10.0-1-cloud-amd64"} {
		_, err := c.Modules(t.Context(), version)
		wantError(t, err, syscall.ENOENT, "no modules")
	}
	if requests.Load() != 0 {
		t.Error("the mirror was asked")
	}
	if _, err := c.Modules(t.Context(), oldKernel); err == nil || requests.Load() == 0 {
		t.Errorf("the mirror was not asked for Debian 12's kernel: %v", err)
	}
}
