package wire

import "testing"

func TestAPathMeansWhatItDoesToAShell(t *testing.T) {
	for _, c := range []struct{ name, workDir, want string }{
		{"/a/../b", "/work", "/a/../b"},
		{"a/../b", "/work", "/work/a/../b"},
		{"a", "", "/home/me/a"},
		{"~", "/work", "/home/me"},
		{"~/a/", "/work", "/home/me/a/"},
		{"~a", "/work", "/work/~a"},
		{"./~", "/work", "/work/./~"},
	} {
		if got := GuestPath(c.name, c.workDir, "/home/me"); got != c.want {
			t.Errorf("%q in %q is %q, want %q", c.name, c.workDir, got, c.want)
		}
	}
}
