package diff

import (
	"os"
	"slices"
	"strings"
	"testing"

	"harness/mountd/internal/entry"
	. "harness/mountd/internal/entry/entrytest"
)

func TestEveryKindOfIndex(t *testing.T) {
	long := "dir/" + strings.Repeat("n", 200)
	want := []string{"a", "dir/b", long, "later", "z"}
	for _, format := range []string{"sha1", "sha256"} {
		for _, option := range []string{"--index-version 3", "--index-version 4", "--split-index"} {
			dir := Tree{"/a": Text("a"), "/dir/b": Text(""), "/" + long: Text(""), "/z": Link("a")}.Write(t)
			Shell(t, dir, "git init --object-format="+format+"; git add .; git update-index "+option+"; echo x >later; git add -N later; echo x >a; git add a")
			folder, err := entry.Find(t.Context(), Open(t, dir), ".git")
			Must(t, err)
			got, err := (&repositories{left: maxIndexes}).tracked(t.Context(), folder)
			got = slices.DeleteFunc(slices.Compact(got), func(name string) bool { return name == "" })
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s %s: got %q, %v", format, option, got, err)
			}
		}
	}
}

func FuzzIndexPaths(f *testing.F) {
	dir := Tree{"/a": Text(""), "/dir/b": Text(""), "/dir/c": Text("")}.Write(f)
	for _, version := range []string{"2", "4"} {
		Shell(f, dir, "git init; git add .; git update-index --index-version "+version)
		index, err := os.ReadFile(dir + "/.git/index")
		Must(f, err)
		f.Add(index)
		f.Add(index[:100])
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		const most = 1 << 10
		paths, _ := indexPaths(index, (&repositories{left: most}).spend)
		if size := len(strings.Join(paths, "")); size > most {
			t.Errorf("the paths take %d bytes", size)
		}
	})
}
