package client

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/mountd/wire"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outside describes all that is in dir, but for the destination.
func outside(t rapid.TB, dir, destination string) string {
	var text strings.Builder
	must(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		switch {
		case path == destination && info.IsDir():
			return filepath.SkipDir
		case path == destination || err != nil:
			return err
		}
		text.WriteString(path + " " + info.Mode().String())
		if path != filepath.Dir(destination) {
			content, _ := os.ReadFile(path)
			text.WriteString(info.ModTime().String() + string(content))
		}
		return nil
	}))
	return text.String()
}

func TestNoArchiveWritesOutsideTheDestination(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		must(t, err)
		must(t, os.MkdirAll(dir+"/near/a", 0o755))
		must(t, os.WriteFile(dir+"/near/b", []byte("mine"), 0o644))
		destination := dir + "/near/top"
		before := outside(t, dir, destination)
		names := rapid.SampledFrom([]string{"top", "top/a", "top/b", "top/a/b", "top/a/a", "top/../b", "top/a/../../b", "top/.", "b", "../b", dir + "/near/b"})
		targets := rapid.SampledFrom([]string{".", "..", "a", "b", "../a", "../b", "../..", dir + "/near"})
		kinds := rapid.SampledFrom([]byte{tar.TypeDir, tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeChar})
		// A second copy meets what the first has left.
		for range 2 {
			var packed strings.Builder
			archive := tar.NewWriter(&packed)
			for range rapid.IntRange(1, 5).Draw(t, "entries") {
				must(t, archive.WriteHeader(&tar.Header{Name: names.Draw(t, "name"), Typeflag: kinds.Draw(t, "kind"),
					Linkname: targets.Draw(t, "target"), Mode: 0o6777}))
			}
			must(t, archive.Close())
			order := Copy{GuestPath: "/top", HostPath: dir + "/near", Skipped: func(string) {}}
			_ = order.unpack(tar.NewReader(strings.NewReader(packed.String()))) // most are refused
			if after := outside(t, dir, destination); after != before {
				t.Fatalf("before: %s\nafter: %s", before, after)
			}
		}
	})
}

func TestABrokenDownloadKeepsTheOldFileAndSaysWhy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", wire.ArchiveError)
		_ = tar.NewWriter(w).WriteHeader(&tar.Header{Name: "file", Size: 100})
		reason, _ := json.Marshal(wire.Error{Sentence: "it shrank", Code: "ESTALE"})
		w.Header().Set(wire.ArchiveError, string(reason))
	}))
	defer server.Close()
	daemon, err := Remote(server.URL, "", "")
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", []byte("old"), 0o600))
	err = daemon.Download(t.Context(), Copy{Sandbox: "box", GuestPath: "file", HostPath: dir})
	if !errors.Is(err, syscall.ESTALE) {
		t.Errorf("got %v, want the daemon's reason", err)
	}
	content, _ := os.ReadFile(dir + "/file")
	if entries, _ := os.ReadDir(dir); string(content) != "old" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %v", content, entries)
	}
}
