// Package entrytest lets tests describe file trees as maps, and have them as
// real folders and as ext4 disks.
package entrytest

import (
	"errors"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/fs/ext4"
	"harness/fs/local"
)

// RunSeeded is a TestMain whose properties are repeatable. -rapid.seed=0 draws new cases.
func RunSeeded(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// T is what both testing and rapid offer.
type T interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

// A File is a regular file, a folder, or a link whose target is Content.
type File struct {
	Mode    uint32
	Content string
}

// A Tree holds files by absolute path. The folders that lead to them are implied.
type Tree map[string]File

// Text returns a plain file.
func Text(content string) File { return File{syscall.S_IFREG | 0o644, content} }

// Program returns an executable file.
func Program(content string) File { return File{syscall.S_IFREG | 0o755, content} }

// Link returns a symbolic link.
func Link(target string) File { return File{syscall.S_IFLNK | 0o777, target} }

// Folder returns a folder.
func Folder() File { return File{Mode: syscall.S_IFDIR | 0o755} }

// IsFolder reports whether f is a folder.
func (f File) IsFolder() bool { return f.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// Set puts a file at a path, in place of whatever is in the way. The zero File deletes.
func (tree Tree) Set(name string, file File) {
	maps.DeleteFunc(tree, func(other string, _ File) bool {
		return other == name || !file.IsFolder() && len(other) > len(name) && other[:len(name)+1] == name+"/"
	})
	if file == (File{}) {
		return
	}
	tree[name] = file
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if !tree[dir].IsFolder() {
			tree[dir] = Folder()
		}
	}
}

// With returns a copy of the tree with the edits Set, and every folder spelled out.
func (tree Tree) With(edits Tree) Tree {
	result := Tree{}
	for _, layer := range []Tree{tree, edits} {
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			result.Set(name, layer[name])
		}
	}
	return result
}

// Edited returns a copy of the tree with a few random files set or deleted.
func (tree Tree) Edited(t *rapid.T, names *rapid.Generator[string], files *rapid.Generator[File]) Tree {
	result := tree.With(nil)
	for range rapid.IntRange(0, 8).Draw(t, "edits") {
		name := "/" + path.Join(rapid.SliceOfN(names, 1, 3).Draw(t, "path")...)
		if len(result) > 0 && rapid.Bool().Draw(t, "existing") {
			name = rapid.SampledFrom(slices.Sorted(maps.Keys(result))).Draw(t, "path")
		}
		result.Set(name, files.Draw(t, "file"))
	}
	return result
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Write makes the tree in a new temporary folder.
func (tree Tree) Write(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "tree")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	whole := tree.With(nil)
	for _, name := range slices.Sorted(maps.Keys(whole)) {
		switch file, at := whole[name], dir+name; file.Mode & syscall.S_IFMT {
		case syscall.S_IFLNK:
			Must(t, os.Symlink(file.Content, at))
		case syscall.S_IFDIR:
			Must(t, errors.Join(os.Mkdir(at, 0o700), syscall.Chmod(at, file.Mode&0o7777)))
		default:
			Must(t, errors.Join(os.WriteFile(at, []byte(file.Content), 0o600), syscall.Chmod(at, file.Mode&0o7777)))
		}
	}
	return dir
}

// Shell runs a script in a real folder, with a git that has none of the user's settings.
func Shell(t T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=ann", "GIT_COMMITTER_NAME=ann", "EMAIL=ann@example.test"}
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatal(err, string(said))
	}
}

// Read describes a real folder.
func Read(t T, dir string) Tree {
	t.Helper()
	tree := Tree{}
	Must(t, filepath.Walk(dir, func(at string, info fs.FileInfo, err error) error {
		if err != nil || at == dir {
			return err
		}
		file := File{Mode: info.Sys().(*syscall.Stat_t).Mode}
		if info.Mode().IsRegular() {
			var content []byte
			content, err = os.ReadFile(at)
			file.Content = string(content)
		} else if info.Mode()&fs.ModeSymlink != 0 {
			file.Content, err = os.Readlink(at)
		}
		tree[at[len(dir):]] = file
		return err
	}))
	return tree
}

// Open returns a real folder as nodes.
func Open(t T, dir string) *local.Root {
	t.Helper()
	root, err := local.Open(dir)
	Must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

// Disk returns a copy of a real folder as an ext4 disk, which mke2fs makes.
func Disk(t T, dir string) *ext4.Image {
	t.Helper()
	const size = 16 << 20
	disk, err := os.CreateTemp("", "disk")
	Must(t, err)
	t.Cleanup(func() { _ = errors.Join(disk.Close(), os.Remove(disk.Name())) })
	Must(t, disk.Truncate(size))
	format := exec.Command("sh", "-c", `PATH=$PATH:/usr/sbin:/sbin exec mke2fs "$@"`, "sh", "-q", "-t", "ext4", "-b", "4096", "-d", dir, disk.Name())
	if said, err := format.CombinedOutput(); err != nil {
		t.Fatal(err, string(said))
	}
	image, err := ext4.Open(disk, size)
	Must(t, err)
	return image
}

// Changes lists the paths at which two trees differ, as ext4.Diff would.
func Changes(before, after Tree) (changes []ext4.Change) {
	before, after = before.With(nil), after.With(nil)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch was, now := before[name], after[name]; {
		case was == now:
		case was == File{}:
			changes = append(changes, ext4.Change{Kind: 'A', Path: name})
		case now == File{}:
			changes = append(changes, ext4.Change{Kind: 'D', Path: name})
		default:
			changes = append(changes, ext4.Change{Kind: 'M', Path: name})
		}
	}
	return changes
}
