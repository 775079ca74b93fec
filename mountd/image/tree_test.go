package image

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (n *inode) paths(prefix string) (all []string) {
	for entry, child := range n.names {
		all = append(append(all, prefix+entry), child.paths(prefix+entry+"/")...)
	}
	slices.Sort(all)
	return all
}

func TestLayerOverLayer(t *testing.T) {
	lower := []member{regular("a/b/old", ""), regular("a/file", ""), symlink("link", "a/b")}
	for name, c := range map[string]struct {
		upper []member
		want  string
	}{
		"whiteout of a folder":     {[]member{regular("a/.wh.b", "")}, "a a/file link"},
		"whiteout of a link":       {[]member{regular(".wh.link", "")}, "a a/b a/b/old a/file"},
		"whiteout of nothing":      {[]member{regular("x/.wh.y", ""), regular("a/.wh.", ""), regular("a/b/.wh...", "")}, "a a/b a/b/old a/file link"},
		"whiteout after its file":  {[]member{regular("a/b/new", ""), regular("a/.wh.b", "")}, "a a/b a/b/new a/file link"},
		"opaque first":             {[]member{regular("a/.wh..wh..opq", ""), regular("a/b/new", "")}, "a a/b a/b/new link"},
		"opaque last":              {[]member{regular("a/b/new", ""), regular("a/.wh..wh..opq", "")}, "a a/b a/b/new link"},
		"opaque root":              {[]member{regular("new", ""), regular(".wh..wh..opq", "")}, "new"},
		"folder over folder":       {[]member{folder("."), folder("a/")}, "a a/b a/b/old a/file link"},
		"file over folder":         {[]member{regular("a", "")}, "a link"},
		"folder over link":         {[]member{folder("link"), regular("link/new", "")}, "a a/b a/b/old a/file link link/new"},
		"file through link":        {[]member{regular("link/new", "")}, "a a/b a/b/new a/b/old a/file link"},
		"hard link to lower layer": {[]member{hardLink("hard", "a/file"), regular(".wh.a", "")}, "hard link"},
	} {
		s, err := newStage(t.TempDir())
		check(t, err)
		check(t, s.unpack(t.Context(), archiveOf(t, lower...), true))
		check(t, s.unpack(t.Context(), archiveOf(t, c.upper...), true))
		if got := strings.Join(s.root.paths(""), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// FuzzLayers applies two layers beside a file that must stay as it is and out
// of the image. Whatever is accepted must be laid out exactly.
func FuzzLayers(f *testing.F) {
	f.Add(tarBytes(f, symlink("out", "../.."), regular("a/b", "text")), tarBytes(f, regular("out/mine", "x"), regular("a/.wh..wh..opq", "")))
	f.Add(tarBytes(f, symlink("l", "../../mine"), hardLink("h", "l")), tarBytes(f, regular("h", "x"), regular(".wh.l", "")))
	f.Add(tarBytes(f, folder("d"), regular("d/f\n", "")), tarBytes(f, hardLink("h", "../../mine")))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		const private = "private to the host"
		dir := t.TempDir()
		check(t, os.WriteFile(dir+"/mine", []byte(private), 0o600))
		mine, err := os.Stat(dir + "/mine")
		check(t, err)
		s, err := newStage(dir + "/stage")
		check(t, err)
		s.bytes = maxImageBytes - 1<<20 // a sparse member can be of any size
		// What a failed layer leaves must be as harmless.
		_ = s.unpack(t.Context(), bytes.NewReader(lower), true)
		_ = s.unpack(t.Context(), bytes.NewReader(upper), true)
		l, err := s.layOut(t.Context())
		check(t, err)

		root, err := os.OpenRoot(l.dir)
		check(t, err)
		defer root.Close()
		want := s.root.paths("")
		for _, name := range want {
			info, err := root.Lstat(name)
			if check(t, err); os.SameFile(info, mine) || info.Mode()&(fs.ModeSetuid|fs.ModeDevice) != 0 {
				t.Errorf("%q is %v", name, info.Mode())
			}
		}
		wantFiles(t, dir, "mine", "stage")
		wantFiles(t, filepath.Dir(l.dir), "root")
		if text, _ := os.ReadFile(dir + "/mine"); string(text) != private {
			t.Errorf("the host's file now holds %q", text)
		}
	})
}
