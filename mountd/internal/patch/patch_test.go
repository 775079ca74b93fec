package patch

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"harness/fs"
	. "harness/mountd/internal/entry/entrytest"
)

func TestMain(m *testing.M) { RunSeeded(m) }

// between returns the patch from a to b, both of which hold the project in top.
func between(t *rapid.T, top string, a, b Tree) string {
	var paths []string
	for _, change := range Changes(a, b) {
		paths = append(paths, top+change.Path)
	}
	inTop := func(tree Tree) fs.Dir {
		moved := Tree{}
		for name, file := range tree {
			moved[top+name] = file
		}
		return Open(t, moved.Write(t))
	}
	parts, err := Pair{Before: inTop(a), After: inTop(b), Top: top}.Make(t.Context(), paths)
	Must(t, err)
	return strings.Join(parts, "")
}

func run(t T, dir, input string, args ...string) {
	cmd := exec.Command("sh", append([]string{"-c", `umask 022; exec "$@"`, "sh"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatal(fmt.Sprintf("%s: %v\n%s\n%s", args, err, said, input))
	}
}

// withoutFolders leaves what git keeps.
func withoutFolders(tree Tree) Tree {
	tree = maps.Clone(tree)
	maps.DeleteFunc(tree, func(_ string, file File) bool { return file.IsFolder() })
	return tree
}

func randomFiles() *rapid.Generator[File] {
	line := rapid.OneOf(rapid.StringMatching(`[a-k]\n`), rapid.StringMatching(`[a-k]\n`), rapid.StringMatching(`[a-c]\r\n`),
		rapid.SampledFrom([]string{"\n", " \n", "-- a/x\n", "@@ -1 +1 @@\n", "\\ No newline at end of file\n", "diff --git a/a b/a\n", "\x1b[2J\r", "é\u2028"}))
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(line, 0, 30).Draw(t, "lines"), "") + rapid.SampledFrom([]string{"", "", "", "end", "caf\xe9\n", "\x00"}).Draw(t, "end")
	})
	content := rapid.OneOf(text, text, rapid.SampledFrom([]string{"", "same\n"}), rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 200), func(b []byte) string { return string(b) }))
	target := rapid.SampledFrom([]string{"a", "../b", "/etc", "two\nlines", "\xff"})
	return rapid.OneOf(rapid.Map(content, Text), rapid.Map(content, Text), rapid.Map(content, Program), rapid.Map(target, Link), rapid.Just(File{}))
}

func TestGitApplyGivesTheOtherTree(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c", "a b", " b", "end ", "-x", "é", "\xff", "new\nline", "t\tab", `q"\`, "\x1b[m", "cr\r", "dev", "null", "x 2001-01-01"})
	rapid.Check(t, func(t *rapid.T) {
		a := withoutFolders(Tree{}.Edited(t, names, randomFiles()))
		b := withoutFolders(a.Edited(t, names, randomFiles()))
		text := between(t, rapid.SampledFrom([]string{"", "/workspace"}).Draw(t, "top"), a, b)
		if !utf8.ValidString(text) || (text == "") != maps.Equal(a, b) {
			t.Fatalf("the patch is %q", text)
		}
		if text == "" {
			return
		}
		dir := a.Write(t)
		run(t, dir, text, "git", "apply")
		if got := Read(t, dir); !maps.Equal(got, b.With(nil)) {
			t.Fatalf("got %#v\nwant %#v\n%s", got, b, text)
		}
	})
}

func TestHunksOfALongText(t *testing.T) {
	tools := [][]string{{"git", "apply"}}
	if _, err := exec.LookPath("patch"); err == nil {
		tools = append(tools, []string{"patch", "-p1", "--fuzz=0", "--batch"})
	}
	line := rapid.StringMatching(`[a-z]{0,2}\n`)
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(line, 40, 200).Draw(t, "lines")
		a := Tree{"/a b": Text(strings.Join(lines, "")), "/gone": Text("x\n"), "/mode": Text("x\n"), "/link": Link("a")}
		for range rapid.IntRange(1, 6).Draw(t, "edits") {
			lines[rapid.IntRange(0, len(lines)-1).Draw(t, "at")] = strings.Join(rapid.SliceOfN(line, 0, 3).Draw(t, "new"), "")
		}
		b := Tree{"/a b": Text(strings.Join(lines, "")), "/new/empty": Text(""), "/new/file": Text("x"), "/mode": Program("x\n"), "/link": Link("b")}
		text := between(t, "", a, b)
		for _, tool := range tools {
			dir := a.Write(t)
			run(t, dir, text, tool...)
			if got := Read(t, dir); !maps.Equal(got, b.With(nil)) {
				t.Fatalf("%s gave %#v\n%s", tool, got, text)
			}
		}
	})
}

func TestWhatGitCannotSayIsNoted(t *testing.T) {
	before := Open(t, Tree{"/w/secret": Text("x")}.Write(t))
	after := Open(t, Tree{"/w/secret": File{Mode: syscall.S_IFREG | 0o600, Content: "x"}, "/w/empty": Folder(), "/w/full/file": Text("")}.Write(t))
	parts, err := Pair{before, after, "/w"}.Make(t.Context(), []string{"/w/empty", "/w/full", "/w/secret"})
	Must(t, err)
	if !strings.Contains(parts[0], "was: nothing\nnow: folder") || parts[1] != "" || !strings.Contains(parts[2], "now: file, mode 0600") {
		t.Errorf("got %q", parts)
	}
}

func TestTooMuchIsRefused(t *testing.T) {
	dir := Tree{"/a": Text(""), "/b": Text("")}.Write(t)
	Must(t, os.Truncate(dir+"/a", MaxSize/2))
	Must(t, os.Truncate(dir+"/b", MaxSize/2+1))
	parts, err := Pair{Before: Open(t, t.TempDir()), After: Open(t, dir)}.Make(t.Context(), []string{"/a", "/b"})
	if parts != nil || fs.Errno(err) != syscall.EFBIG || !strings.Contains(err.Error(), "/b") {
		t.Errorf("got %d parts, %v", len(parts), err)
	}
}
