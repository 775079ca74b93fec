package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
)

// smallBox starts a daemon with one sandbox, and returns that sandbox's folder.
func smallBox(t *testing.T) string {
	t.Helper()
	s := newSite(t)
	s.start(t)
	must(t, os.WriteFile(filepath.Join(s.mount, "ctl"), []byte("create box image=busybox memory=256M disk=1G\n"), 0))
	return filepath.Join(s.mount, "box")
}

// TestPosix runs go-fuse's suite in a live fs/.
func TestPosix(t *testing.T) {
	box := smallBox(t)
	cases := maps.Clone(posixtest.All)
	// docs/testing.md says why these cannot hold.
	for _, name := range []string{"FcntlFlockLocksFile", "OpenSymlinkRace", "SymlinkReadlink", "Tmpfile", "XAttrLarge"} {
		delete(cases, name)
	}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Skipped() {
					t.Error("the suite skips what it finds unsupported, and this must be supported")
				}
			})
			dir := filepath.Join(box, "fs/root", name)
			must(t, os.Mkdir(dir, 0o700))
			cases[name](t, dir)
		})
	}
}
