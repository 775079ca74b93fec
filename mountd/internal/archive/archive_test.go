package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/local"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newGuest(t testing.TB) (string, fs.Dir) {
	dir := t.TempDir()
	must(t, errors.Join(os.MkdirAll(dir+"/usr/bin", 0o755), os.Mkdir(dir+"/root", 0o755), os.WriteFile(dir+"/usr/bin/sh", []byte("shell"), 0o755),
		os.Symlink("/usr/bin", dir+"/bin"), os.Symlink("../../../..", dir+"/root/up"), os.Symlink("loop", dir+"/loop")))
	root, err := local.Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return dir, root
}

func archiveOf(t testing.TB, headers ...tar.Header) *bytes.Buffer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, header := range headers {
		header.Mode = 0o755
		must(t, archive.WriteHeader(&header))
	}
	must(t, archive.Close())
	return &packed
}

func TestPathsMeanWhatTheyDoInTheGuest(t *testing.T) {
	_, root := newGuest(t)
	for name, want := range map[string]string{"/bin/sh": "/usr/bin/sh", "/bin": "/bin", "/bin/": "/usr/bin", "/bin/..": "/usr",
		"/root/up/bin/sh": "/usr/bin/sh", "/root/../../..": "/", "/root/.": "/root"} {
		if source, err := Find(t.Context(), root, name); err != nil || source.top.Path != want {
			t.Errorf("%s: got %+v, %v; want %s", name, source.top, err, want)
		}
	}
	for name, want := range map[string]error{"/loop/x": syscall.ELOOP, "/bin/sh/": syscall.ENOTDIR, "/none": syscall.ENOENT} {
		if _, err := Find(t.Context(), root, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestUnpackTakesWhatTarMakes(t *testing.T) {
	dir, root := newGuest(t)
	must(t, Unpack(t.Context(), root, "/", archiveOf(t, tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./bin/", Typeflag: tar.TypeDir},
		tar.Header{Name: "./bin/deep/er/file"}, tar.Header{Name: "./bin/sh", Typeflag: tar.TypeLink, Linkname: "./bin/deep/er/file"})))
	file, fileErr := os.Stat(dir + "/usr/bin/deep/er/file")
	link, linkErr := os.Stat(dir + "/usr/bin/sh")
	if must(t, errors.Join(fileErr, linkErr)); !os.SameFile(file, link) {
		t.Error("the hard link is a file of its own")
	}
}

func TestUnpackRefuses(t *testing.T) {
	_, root := newGuest(t)
	for name, test := range map[string]struct {
		destination string
		body        io.Reader
		want        error
	}{
		"a name that climbs":    {"/root", archiveOf(t, tar.Header{Name: "../x"}), syscall.EINVAL},
		"too long a name":       {"/root", archiveOf(t, tar.Header{Name: strings.Repeat("a/", 1<<18)}), syscall.ENAMETOOLONG},
		"no archive":            {"/root", bytes.NewReader(bytes.Repeat([]byte("x"), 600)), syscall.EINVAL},
		"two things, one name":  {"/root/new", archiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"}), syscall.ENOTDIR},
		"a file over a folder":  {"/", archiveOf(t, tar.Header{Name: "usr"}), syscall.EISDIR},
		"a missing destination": {"/no/such", archiveOf(t, tar.Header{Name: "a"}), syscall.ENOENT},
	} {
		if err := Unpack(t.Context(), root, test.destination, test.body); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestACutArchiveKeepsTheFileItWouldReplace(t *testing.T) {
	dir, root := newGuest(t)
	var packed bytes.Buffer
	must(t, tar.NewWriter(&packed).WriteHeader(&tar.Header{Name: "sh", Size: 100}))
	if err := Unpack(t.Context(), root, "/bin", &packed); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("got %v, want EINVAL", err)
	}
	content, readErr := os.ReadFile(dir + "/usr/bin/sh")
	entries, listErr := os.ReadDir(dir + "/usr/bin")
	if must(t, errors.Join(readErr, listErr)); string(content) != "shell" || len(entries) != 1 {
		t.Errorf("the file holds %q, among %v", content, entries)
	}
}

func TestACutArchiveLeavesWholeEntriesAndSaysSo(t *testing.T) {
	dir, root := newGuest(t)
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "whole"}), archive.WriteHeader(&tar.Header{Name: "cut", Size: 100})))
	if err := Unpack(t.Context(), root, "/root", &packed); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), "stay unpacked (1 in all)") {
		t.Errorf("got %v", err)
	}
	_, wholeErr := os.Stat(dir + "/root/whole")
	if _, cutErr := os.Stat(dir + "/root/cut"); wholeErr != nil || !errors.Is(cutErr, os.ErrNotExist) {
		t.Errorf("the whole entry: %v; the cut one: %v", wholeErr, cutErr)
	}
}

func TestFoldersKeepTheirTimes(t *testing.T) {
	dir, root := newGuest(t)
	then := time.Unix(1e9, 0)
	var headers []tar.Header
	for name := range strings.FieldsSeq("a/ a/b/ a/b/file a/file a/c/ a/c/file a/last ab/ ab/file") {
		headers = append(headers, tar.Header{Name: name, ModTime: then})
	}
	must(t, Unpack(t.Context(), root, "/root", archiveOf(t, headers...)))
	for _, header := range headers {
		info, err := os.Stat(dir + "/root/" + header.Name)
		if must(t, err); !info.ModTime().Equal(then) {
			t.Errorf("%s has the time %v", header.Name, info.ModTime())
		}
	}
}

func TestAFailedPackLeavesNoWholeArchive(t *testing.T) {
	dir, root := newGuest(t)
	source, err := Find(t.Context(), root, "/usr/bin/sh")
	must(t, errors.Join(err, os.Remove(dir+"/usr/bin/sh")))
	var packed bytes.Buffer
	if err := source.Pack(t.Context(), &packed, "sh"); !errors.Is(err, syscall.ENOENT) {
		t.Errorf("got %v, want ENOENT", err)
	}
	if _, err := tar.NewReader(&packed).Next(); !errors.Is(err, tar.ErrHeader) {
		t.Errorf("reading it gave %v", err)
	}
}
