package fs_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"harness/fs"
)

func TestValidName(t *testing.T) {
	for name, want := range map[string]bool{
		"a": true, "...": true, ".hidden": true, "two words\n": true, "\xff": true, strings.Repeat("x", 255): true,
		"": false, ".": false, "..": false, "a/b": false, "/": false, "a\x00": false, strings.Repeat("x", 256): false,
	} {
		if got := fs.ValidName(name); got != want {
			t.Errorf("ValidName(%q) = %v", name, got)
		}
	}
}

func split(dir string) []string {
	return strings.FieldsFunc(dir, func(r rune) bool { return r == '/' })
}

func TestContainTarget(t *testing.T) {
	for _, c := range []struct{ dir, target, want string }{
		{"usr/bin", "python3.11", "python3.11"},
		{"usr/bin", "../../etc/./alternatives//vi/", "../../etc/./alternatives//vi/"},
		{"usr/bin", "/etc/alternatives/vi", "../../etc/alternatives/vi"},
		{"usr/bin", "/usr/lib/x", "../lib/x"},
		{"usr/bin", "/usr/bin", "."},
		{"usr/bin", "../../../../etc/passwd", "../../etc/passwd"},
		{"usr/bin", "link/../../x", "../x"},
		{"usr/bin", "/", "../.."},
		{"", "/", "."},
		{"", "..", "."},
		{"", "", "."},
		{"", "..\x00name", "."},
	} {
		if got := fs.ContainTarget(split(c.dir), c.target); got != c.want {
			t.Errorf("in /%s, %q is shown as %q, want %q", c.dir, c.target, got, c.want)
		}
	}
}

// A jail maps the path of each link to its shown target. All else is a folder.
type jail map[string]string

// follow resolves target from dir as a kernel would, and reports whether that
// stays inside. A loop of links does.
func (j jail) follow(dir []string, target string) (end []string, inside bool) {
	const maxLinks = 40
	dir = slices.Clone(dir)
	for links := 0; target != "" && links < maxLinks; {
		if path.IsAbs(target) {
			return nil, false
		}
		name, rest, _ := strings.Cut(target, "/")
		target = strings.TrimLeft(rest, "/")
		next, isLink := j[path.Join(path.Join(dir...), name)]
		switch {
		case name == ".":
		case name == ".." && len(dir) == 0:
			return nil, false
		case name == "..":
			dir = dir[:len(dir)-1]
		case isLink:
			target = next + "/" + target
			links++
		default:
			dir = append(dir, name)
		}
	}
	return dir, true
}

func TestNoArrangementOfLinksEscapes(t *testing.T) {
	folders := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 3)
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "x", "y", "..", "..", ".", ""}), 0, 7)
	rapid.Check(t, func(t *rapid.T) {
		links := jail{}
		for range rapid.IntRange(1, 12).Draw(t, "links") {
			dir, name := folders.Draw(t, "folder"), rapid.SampledFrom([]string{"x", "y"}).Draw(t, "name")
			links[path.Join(path.Join(dir...), name)] = fs.ContainTarget(dir, strings.Join(steps.Draw(t, "target"), "/"))
		}
		for link := range links {
			if _, inside := links.follow(nil, link); !inside {
				t.Fatalf("%s escapes among %q", link, links)
			}
		}
	})
}

func FuzzContainTarget(f *testing.F) {
	f.Add("usr/bin", "/etc/passwd")
	f.Add("a", "../b/../../..")
	f.Add("", "x/..\x00/y")
	f.Fuzz(func(t *testing.T, folder, target string) {
		dir := slices.DeleteFunc(split(folder), func(name string) bool { return !fs.ValidName(name) })
		shown := fs.ContainTarget(dir, target)
		end, inside := jail{}.follow(dir, shown)
		if !inside || shown == "" || strings.Contains(shown, "\x00") {
			t.Fatalf("%q is shown as %q", target, shown)
		}
		names := slices.DeleteFunc(split(shown), func(name string) bool { return name == "." })
		if first := slices.IndexFunc(names, func(name string) bool { return name != ".." }); first >= 0 && slices.Contains(names[first:], "..") {
			t.Fatalf("%q climbs out of a name, which may be a link", shown)
		}
		meant, _, _ := strings.Cut(target, "\x00")
		if !path.IsAbs(meant) {
			meant = path.Join("/", path.Join(dir...), meant)
		}
		if got := "/" + path.Join(end...); got != path.Clean(meant) {
			t.Fatalf("%q leads to %q, want %q", shown, got, path.Clean(meant))
		}
		if again := fs.ContainTarget(dir, shown); again != shown {
			t.Fatalf("%q is rewritten once more, to %q", shown, again)
		}
	})
}
