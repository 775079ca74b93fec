package diff

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/ext4"
	. "harness/mountd/internal/entry/entrytest"
)

// disks returns a function that compares a disk before and after a script.
func disks(t *testing.T, tree Tree, setup, script string) func(Options) (string, error) {
	dir := tree.Write(t)
	Shell(t, dir, setup)
	before := Disk(t, dir)
	Shell(t, dir, script)
	after := Disk(t, dir)
	all, err := ext4.Diff(t.Context(), before, after, []ext4.Extent{{Length: 16 << 20}})
	Must(t, err)
	return func(options Options) (string, error) {
		changes, err := Compare(t.Context(), before.Root(), after.Root(), all, options)
		var words []string
		for _, change := range changes {
			words = append(words, fmt.Sprintf("%c:%s%s", change.Kind, change.Path, change.Patch))
		}
		return strings.Join(words, " "), err
	}
}

func paths(workspace bool, names ...string) Options {
	return Options{Workspace: workspace, Selection: Selection{Paths: names}}
}

func TestPaths(t *testing.T) {
	compare := disks(t, Tree{"/root/a": Text(""), "/root/ab": Text(""), "/root/gone": Text(""), "/etc/same": Text(""), "/link": Link("root")},
		"", `cd root; echo >a; echo >ab; rm gone; echo >"$(printf '\377')"`)
	for want, names := range map[string][]string{
		"M:/root/a":    {"a", "./a/", "/root/../root/a"},
		"D:/root/gone": {"gone"},
		"A:/root/\xff": {`"/root/\377"`},
		"":             {"/etc"},
		"M:/root/a M:/root/ab D:/root/gone A:/root/\xff": {"/"},
	} {
		if got, err := compare(paths(false, names...)); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", names, got, err, want)
		}
	}
	for name, want := range map[string]syscall.Errno{"typo": syscall.ENOENT, "/link/a": syscall.ENOENT, "": syscall.EINVAL, "a\x00": syscall.EINVAL} {
		if _, err := compare(paths(false, name)); fs.Errno(err) != want {
			t.Errorf("%q: got %v, want %v", name, err, want)
		}
	}
	if _, err := compare(paths(true)); fs.Errno(err) != syscall.ENOENT {
		t.Errorf("without a workspace: %v", err)
	}
}

func TestWorkspace(t *testing.T) {
	compare := disks(t, Tree{"/workspace/.gitignore": Text("*.log\ndist/\n"), "/workspace/tracked.log": Text(""), "/workspace/old.log": Text(""),
		"/workspace/notes.txt": Text(""), "/workspace/sub/.gitignore": Text("*.o"), "/workspace/sub/kept.o": Text(""), "/etc/hosts": Text("")},
		`cd workspace; git init; git add -f tracked.log; echo scratch >.git/info/exclude
		cd sub; git init --separate-git-dir ../.git/sub; git add -f kept.o; echo 'gitdir: ../.git/sub' >.git`,
		`echo >etc/hosts; cd workspace; echo '*.txt' >>.gitignore; mkdir -p dist/.git sub/.GIT
		for f in tracked.log old.log new.log forced.log notes.txt new.txt scratch dist/out dist/.git/x sub/kept.o sub/new.o sub/a.log sub/.GIT/x; do echo >$f; done
		git add -f forced.log`)
	for want, names := range map[string][]string{
		"M:.gitignore A:forced.log M:notes.txt A:sub/a.log M:sub/kept.o M:tracked.log": nil,
		"A:sub/a.log M:sub/kept.o":    {"sub"},
		"A:dist A:dist/out M:old.log": {"dist", "/workspace/old.log"},
	} {
		if got, err := compare(paths(true, names...)); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", names, got, err, want)
		}
	}
	for _, name := range []string{"/etc", "..", ".git/index"} {
		if _, err := compare(paths(true, name)); fs.Errno(err) != syscall.EINVAL {
			t.Errorf("%q: got %v", name, err)
		}
	}
	options := paths(true, "notes.txt")
	options.Patch = true
	if got, err := compare(options); err != nil || !strings.HasPrefix(got, "M:notes.txtdiff --git a/notes.txt b/notes.txt\n") {
		t.Errorf("got %q, %v", got, err)
	}
}
