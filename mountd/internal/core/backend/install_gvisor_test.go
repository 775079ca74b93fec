package backend

import (
	"crypto/sha512"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"harness/vmm"
)

const (
	pinnedRunsc  = "20260817.0"
	runscArchive = "/" + pinnedRunsc + "/x86_64/gvisor.tar.bz2"
)

// publishRunsc lays out a release as gVisor does. Call it before newWorld, which empties PATH.
func publishRunsc(t *testing.T, names ...string) map[string][]byte {
	dir := t.TempDir()
	for _, name := range names {
		writeBinary(t, filepath.Join(dir, name), pinnedRunsc)
	}
	archive, err := exec.Command("tar", "-cjC", dir, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{runscArchive: archive, runscArchive + ".sha512": fmt.Appendf(nil, "%x  gvisor.tar.bz2\n", sha512.Sum512(archive))}
}

func rootsWorld(t *testing.T) *world {
	w := newWorld(t)
	w.root = true
	w.put(t, "firecracker", pinnedVersion)
	return w
}

func TestRunscIsInstalledWithItsHelpers(t *testing.T) {
	files := publishRunsc(t, "runsc", "gvisor-bin/gvisor_sentry", "containerd-shim-runsc-v1")
	w := rootsWorld(t)
	requests := w.serve(t, files)
	for range 2 {
		if err := w.chooser().Install(t.Context(), nil); err != nil || requests.Load() != 2 {
			t.Fatalf("got %v after %d requests", err, requests.Load())
		}
	}
	dir := filepath.Join(w.opts.Home, "vmm", "gvisor-"+pinnedRunsc)
	for name, want := range map[string]bool{"runsc": true, "gvisor-bin/gvisor_sentry": true, "containerd-shim-runsc-v1": false} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if got := w.choose(t, "gvisor"); got.name != "gvisor" {
		t.Errorf("asked by name, it chose %v", got)
	}
	if got := w.choose(t, ""); got != onFirecracker() {
		t.Errorf("unasked, it chose %v", got)
	}

	// A commit finds the release that made it, behind another on PATH.
	w.put(t, "runsc", "0.0~20240729.0")
	if _, err := w.chooser().For(t.Context(), vmm.Platform{VMM: "gvisor", Accel: vmm.Native, Version: pinnedRunsc}); err != nil {
		t.Error(err)
	}
}

func TestOnlyASandboxThatAsksDownloadsRunsc(t *testing.T) {
	files := publishRunsc(t, "runsc")
	w := rootsWorld(t)
	requests := w.serve(t, files)
	w.chooser().Provide(t.Context(), "")
	w.root = false
	w.chooser().Provide(t.Context(), "gvisor")
	var said strings.Builder
	if err := w.chooser().Install(t.Context(), &said); err != nil || requests.Load() != 0 || !strings.Contains(said.String(), "needs root") {
		t.Fatalf("got %v after %d requests, saying %q", err, requests.Load(), &said)
	}
	w.root = true
	w.chooser().Provide(t.Context(), "gvisor")
	w.choose(t, "gvisor")
}

func TestNothingIsKeptOfABadRunsc(t *testing.T) {
	altered := publishRunsc(t, "runsc")
	altered[runscArchive] = publishRunsc(t, "runsc", "more")[runscArchive]
	for words, files := range map[string]map[string][]byte{"has SHA-512": altered, "holds no runsc": publishRunsc(t, "gvisor-bin/gvisor_sentry")} {
		t.Run(words, func(t *testing.T) {
			w := rootsWorld(t)
			w.serve(t, files)
			wantError(t, w.chooser().Install(t.Context(), nil), words)
			if left, _ := os.ReadDir(filepath.Join(w.opts.Home, "vmm")); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}
