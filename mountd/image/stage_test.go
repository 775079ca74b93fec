package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func archiveOf(t testing.TB, members ...member) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, m := range members {
		m.Size = int64(len(m.content))
		check(t, w.WriteHeader(&m.Header))
		_, err := io.WriteString(w, m.content)
		check(t, err)
	}
	check(t, w.Close())
	return &archive
}

func diskOf(t testing.TB, members ...member) string {
	dir := t.TempDir()
	files, err := newStage(dir + "/stage")
	check(t, err)
	check(t, files.unpack(t.Context(), archiveOf(t, members...), false))
	_, err = formatDisk(t.Context(), files, dir+"/disk")
	check(t, err)
	wantClean(t, dir+"/disk")
	return dir + "/disk"
}

func TestOwnersModesAndOddNamesReachTheDisk(t *testing.T) {
	anyMember := rapid.Custom(func(t *rapid.T) member {
		return member{Header: tar.Header{
			Typeflag: rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir}).Draw(t, "kind"),
			Name:     rapid.StringMatching(`[-a "'\\#<>*é\t]{1,12}`).Draw(t, "name"),
			Mode:     rapid.Int64Range(0, 0o7777).Draw(t, "mode"),
			Uid:      rapid.IntRange(0, 1<<20).Draw(t, "uid"),
			Gid:      rapid.IntRange(0, 1<<20).Draw(t, "gid"),
		}}
	})
	members := rapid.SliceOfNDistinct(anyMember, 100, 100, func(m member) string { return m.Name }).Example(1)
	disk := diskOf(t, members...)
	for _, m := range members {
		kind := map[byte]string{tar.TypeReg: "regular", tar.TypeDir: "directory"}[m.Typeflag]
		want := fmt.Sprintf("%s %03o %d:%d", kind, m.Mode, m.Uid, m.Gid)
		if got := describe(t, disk, "/"+m.Name); got != want {
			t.Errorf("%q is %q, want %q", m.Name, got, want)
		}
	}
}

func TestLinksReachTheDiskWhateverTheHostConfigures(t *testing.T) {
	config := filepath.Join(t.TempDir(), "mke2fs.conf")
	check(t, os.WriteFile(config, []byte("[defaults]\nbase_features = inline_data\n"), 0o644))
	t.Setenv("MKE2FS_CONFIG", config)
	disk := diskOf(t,
		member{tar.Header{Typeflag: tar.TypeReg, Name: "file", Mode: 0o4711}, "text"},
		member{Header: tar.Header{Typeflag: tar.TypeLink, Name: "hard", Linkname: "./file"}},
		member{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "soft", Linkname: "/file", Mode: 0o777, Uid: 7}},
	)
	if stat := query(t, disk, "stat", "/hard"); !strings.Contains(stat, "Links: 2") || query(t, disk, "cat", "/hard") != "text" {
		t.Errorf("/hard is not /file:\n%s", stat)
	}
	for path, want := range map[string]string{"/file": "regular 4711 0:0", "/soft": "symlink 777 7:0"} {
		if got := describe(t, disk, path); got != want {
			t.Errorf("%s is %q, want %q", path, got, want)
		}
	}
	if strings.Contains(e2fsprogs(t, "dumpe2fs", "-h", disk), "inline_data") {
		t.Error("the host's mke2fs.conf was used")
	}
}

func TestInodeThatCannotBeSetIsAnError(t *testing.T) {
	s := script{dir: t.TempDir()}
	s.WriteString("sif <99999999> uid 1\n")
	wantError(t, s.run(t.Context(), diskOf(t)), syscall.EIO, "debugfs")
}
