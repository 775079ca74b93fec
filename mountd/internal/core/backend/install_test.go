package backend

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

const (
	pinnedVersion  = "1.16.1"
	releaseBinary  = "firecracker-v" + pinnedVersion + "-x86_64"
	releaseArchive = "/v" + pinnedVersion + "/" + releaseBinary + ".tgz"
	releaseSum     = releaseArchive + ".sha256.txt"
)

// publish lays out a release whose archive has the named file, among others.
func publish(t *testing.T, name, content string) map[string][]byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	members := tar.NewWriter(zipped)
	for _, file := range [][2]string{{releaseBinary + ".debug", "symbols"}, {name, content}} {
		err := members.WriteHeader(&tar.Header{Name: "release-v" + pinnedVersion + "-x86_64/" + file[0], Size: int64(len(file[1]))})
		if _, failed := io.WriteString(members, file[1]); err != nil || failed != nil {
			t.Fatal(err, failed)
		}
	}
	if err := errors.Join(members.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{
		releaseArchive: archive.Bytes(),
		releaseSum:     fmt.Appendf(nil, "%x  %s.tgz\n", sha256.Sum256(archive.Bytes()), releaseBinary),
	}
}

// serve makes files the world's release site, and counts requests.
func (w *world) serve(t *testing.T, files map[string][]byte) *atomic.Int32 {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if content, ok := files[r.URL.Path]; ok {
			_, _ = reply.Write(content)
		} else {
			http.NotFound(reply, r)
		}
	}))
	t.Cleanup(server.Close)
	w.opts.Settings["firecracker_releases"], w.opts.Settings["runsc_releases"] = server.URL, server.URL
	return &requests
}

func TestInstallDownloadsOnce(t *testing.T) {
	w := newWorld(t)
	w.put(t, "firecracker", "faulty")
	requests := w.serve(t, publish(t, releaseBinary, pinnedVersion))
	for range 2 {
		if err := w.chooser().Install(t.Context(), nil); err != nil || requests.Load() != 2 {
			t.Fatalf("got %v after %d requests", err, requests.Load())
		}
	}
	if got := w.choose(t, ""); got != onFirecracker() {
		t.Fatalf("chose %v", got)
	}
}

func TestInstallKeepsNothingOfABadRelease(t *testing.T) {
	good := publish(t, releaseBinary, pinnedVersion)
	for words, files := range map[string]map[string][]byte{
		"its checksum file says": {releaseSum: good[releaseSum], releaseArchive: publish(t, releaseBinary, "altered")[releaseArchive]},
		".txt answered 404":      {releaseArchive: good[releaseArchive]},
		".tgz answered 404":      {releaseSum: good[releaseSum]},
		"has no SHA-256":         {releaseSum: []byte("<html>"), releaseArchive: good[releaseArchive]},
		"is larger than":         {releaseSum: make([]byte, 1<<20)},
		"holds no firecracker":   publish(t, "jailer", pinnedVersion),
		"holds version 1.0.0":    publish(t, releaseBinary, "1.0.0"),
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			w.serve(t, files)
			wantError(t, w.chooser().Install(t.Context(), nil), words)
			if left, _ := os.ReadDir(filepath.Join(w.opts.Home, "vmm")); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}

func TestInstallDownloadsOnlyWhatIsNeeded(t *testing.T) {
	for words, arrange := range map[string]func(*testing.T, *world){
		"not needed: no such device": func(_ *testing.T, w *world) { w.kvm = syscall.ENODEV },
		"KVM does not work":          func(_ *testing.T, w *world) { w.outcomes = silentKVM() },
		"1.17.0 is at":               func(t *testing.T, w *world) { w.put(t, "firecracker", "1.17.0") },
		"configured":                 func(t *testing.T, w *world) { w.opts.Settings["firecracker"] = w.put(t, "configured", "1.17.0") },
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t)
			requests := w.serve(t, nil)
			arrange(t, w)
			var said strings.Builder
			if err := w.chooser().Install(t.Context(), &said); err != nil || requests.Load() != 0 || !strings.Contains(said.String(), words) {
				t.Fatalf("got %v after %d requests, saying %q", err, requests.Load(), &said)
			}
		})
	}
}

func TestInstallDoesNotReplaceAConfiguredBinary(t *testing.T) {
	w := newWorld(t)
	w.serve(t, publish(t, releaseBinary, pinnedVersion))
	w.opts.Settings["firecracker"] = filepath.Join(w.path, "absent")
	wantError(t, w.chooser().Install(t.Context(), nil), w.opts.Settings["firecracker"])
}
