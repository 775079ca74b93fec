package image

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"harness/fs"
	"harness/fs/ext4"
)

func regular(name, content string) member {
	return member{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, content}
}

func folder(name string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

func symlink(name, target string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

func hardLink(name, target string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

func tarBytes(t testing.TB, members ...member) []byte {
	data, err := io.ReadAll(archiveOf(t, members...))
	check(t, err)
	return data
}

func tempFile(t testing.TB, data []byte) string {
	name := filepath.Join(t.TempDir(), "image")
	check(t, os.WriteFile(name, data, 0o600))
	return name
}

// ociImage builds an image with the library, not with the code under test.
func ociImage(t testing.TB, arch string, settings v1.Config, layers ...[]member) v1.Image {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Config: settings, RootFS: v1.RootFS{Type: "layers"}})
	check(t, err)
	for _, members := range layers {
		data := tarBytes(t, members...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		check(t, err)
		img, err = mutate.AppendLayers(img, layer)
		check(t, err)
	}
	return img
}

// netRaw is cap_net_raw=ep as the kernel stores it.
const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func sampleImage(t testing.TB) v1.Image {
	ping := member{tar.Header{Typeflag: tar.TypeReg, Name: "bin/ping", Mode: 0o4755, Uid: 70000, Gid: 5, PAXRecords: map[string]string{
		paxXattr + "security.capability": netRaw, paxXattr + `user.a "b" c`: "line\n\x00", paxXattr + "trusted.overlay.opaque": "y",
	}}, "ping"}
	return ociImage(t, "amd64", v1.Config{Env: []string{"A=b c", "PATH=/opt", "BAD=two\nlines"}, WorkingDir: "/srv/app"},
		[]member{folder("usr/bin"), symlink("bin", "/usr/bin"), regular("gone", "x"), regular("opaque/old", "x"), regular("kept", "old")},
		[]member{ping, hardLink("ping6", "bin/ping"), regular(".wh.gone", ""), regular("opaque/new", "new"), regular("opaque/.wh..wh..opq", ""), regular("kept", "new")},
	)
}

// wantSample checks that name is the image of sampleImage.
func wantSample(t *testing.T, c Cache, name string) Image {
	t.Helper()
	img, err := c.Image(t.Context(), name)
	check(t, err)
	if want := "A=b c PATH=/opt HOME=/root"; strings.Join(img.Env, " ") != want || img.WorkDir != "/srv/app" {
		t.Errorf("got ENV %q and WORKDIR %q", img.Env, img.WorkDir)
	}
	disk := smallestDisk(t, c, name)
	wantContents(t, disk, map[string]string{
		"/bin": "-> /usr/bin", "/usr/": "", "/usr/bin/": "", "/usr/bin/ping": "ping", "/ping6": "ping",
		"/kept": "new", "/opaque/": "", "/opaque/new": "new", "/srv/": "", "/srv/app/": "",
	})
	wantInodes(t, disk, map[string]string{"/ping6": "regular 4755 70000:5", "/tmp": "directory 1777 0:0"})
	node, attr, err := openDisk(t, disk).Lookup(t.Context(), "ping6")
	check(t, err)
	names, err := node.(fs.XattrReader).ListXattrs(t.Context())
	check(t, err)
	xattrs := map[string]string{}
	for _, name := range names {
		value, err := node.(fs.XattrReader).GetXattr(t.Context(), name)
		check(t, err)
		xattrs[name] = string(value)
	}
	if want := map[string]string{"security.capability": netRaw, `user.a "b" c`: "line\n\x00"}; attr.Nlink != 2 || !maps.Equal(xattrs, want) {
		t.Errorf("ping has %d names and the attributes %q", attr.Nlink, xattrs)
	}
	return img
}

func openDisk(t testing.TB, disk string) fs.Dir {
	f, err := os.Open(disk)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	info, err := f.Stat()
	check(t, err)
	filesystem, err := ext4.Open(f, info.Size())
	check(t, err)
	return filesystem.Root()
}

// wantContents compares all of a disk, but for what every image gets, with
// entries such as "/folder/": "", "/file": "text" and "/link": "-> target".
func wantContents(t *testing.T, disk string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	check(t, walk(t.Context(), "/", openDisk(t, disk), func(name string, node fs.Node, attr fs.Attr) error {
		switch attr.Type() {
		case syscall.S_IFDIR:
			got[path.Clean(name)+"/"] = ""
		case syscall.S_IFLNK:
			target, err := node.(fs.Link).Readlink(t.Context())
			got[name] = "-> " + target
			return err
		case syscall.S_IFIFO:
			got[name] = "|"
		default:
			r, err := openNode(t.Context(), node)
			check(t, err)
			text, err := io.ReadAll(r)
			got[name] = string(text)
			return err
		}
		return nil
	}))
	for _, name := range []string{"//", "/lost+found/", "/tmp/", "/root/", "/etc/", "/etc/hosts"} {
		delete(got, name)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the disk holds\n%q, want\n%q", got, want)
	}
}
