package merge

import (
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	. "harness/mountd/internal/entry/entrytest"
)

func folder(perm uint32) File { return File{Mode: syscall.S_IFDIR | perm} }

func TestExamples(t *testing.T) {
	x, y, z, gone := Text("x"), Text("y"), Text("z"), File{}
	ignore := Text("*.o\ndist/\n")
	repository := Tree{"r.git/HEAD": x, "r.git/objects/1": x, "r.git/refs/a": x}
	for name, c := range map[string]struct {
		base, ours, theirs Tree
		options            Options
		want               string
	}{
		"an empty folder comes and goes":   {base: Tree{"a": Folder()}, theirs: Tree{"a": gone, "b": Folder()}, want: "D:a A:b"},
		"a deleted folder keeps our files": {base: Tree{"d/a": x}, ours: Tree{"d/b": x}, theirs: Tree{"d": gone}, want: "D:d/a"},
		"a new file brings its folder":     {base: Tree{"d/a": x}, ours: Tree{"d": gone}, theirs: Tree{"d/b": x}, want: "A:d A:d/b"},
		"a folder's mode":                  {base: Tree{"d/a": x}, theirs: Tree{"d": folder(0o700)}, want: "M:d"},
		"two modes of a folder":            {base: Tree{"d/a": x}, ours: Tree{"d": folder(0o750)}, theirs: Tree{"d": folder(0o700), "d/a": y}, want: "M:d/a C:d"},
		"both add a folder":                {ours: Tree{"d": folder(0o750)}, theirs: Tree{"d/a": y}, want: "A:d/a"},
		"a link is not followed":           {base: Tree{"d/a": x, "e/a": x}, ours: Tree{"d": Link("e")}, theirs: Tree{"d/a": y}, want: "C:d"},
		"only the named paths":             {base: Tree{"a": x, "ab": x}, theirs: Tree{"a": y, "ab": y, "d/e": y, "d/f": y}, options: paths("a", "d/e"), want: "M:a A:d A:d/e"},
		"a path that both deleted":         {base: Tree{"a": x}, ours: Tree{"a": gone}, theirs: Tree{"a": gone}, options: paths("a")},
		"only the workspace":               {theirs: Tree{"../etc/a": x}},
		"their sync's mark":                {base: Tree{"../.harness-sync": Link("A")}, theirs: Tree{"../.harness-sync": Link("B"), "a": x}, options: paths("/"), want: "A:a"},
		"a path outside it":                {theirs: Tree{"../etc/a": x, "a": x}, options: paths("/etc"), want: "A:/etc A:/etc/a"},

		"build output":         {base: Tree{".gitignore": ignore, "a.o": x}, ours: Tree{"a.o": y, "dist/a": y}, theirs: Tree{"a.o": z, "dist/a": z, "a.c": z}, want: "A:a.c !:a.o !:dist"},
		"our output stays":     {base: Tree{".gitignore": ignore, "d/a.o": x, "d/a.c": x}, theirs: Tree{"d": gone}, want: "D:d/a.c !:d/a.o"},
		"named output":         {base: Tree{".gitignore": ignore}, theirs: Tree{"dist/a.o": z, "a.o": z}, options: paths(".", "dist"), want: "A:dist A:dist/a.o !:a.o"},
		"their new rule":       {base: Tree{"a.o": x}, theirs: Tree{".gitignore": ignore, "a.o": y, "b.o": y}, want: "A:.gitignore M:a.o !:b.o"},
		"a deleted repository": {base: Tree{"d/.git/HEAD": x, "d/a": x}, theirs: Tree{"d": gone}, want: "D:d/a !:d/.git"},
		"a repository of ours": {base: Tree{"d/a": x}, ours: Tree{"d/e/.git/HEAD": x}, theirs: Tree{"d": Link("e")}, options: Options{Settle: Theirs}, want: "C:d"},
		"a submodule's file":   {theirs: Tree{"d/.git": Text("gitdir: ../.git/modules/d"), "d/a": x}, want: "A:d A:d/a !:d/.git"},
		"a bare repository":    {base: repository, theirs: Tree{"r.git/objects/2": y, "r.git/refs/a": y}, want: "A:r.git/objects/2 M:r.git/refs/a"},
		"one that both use":    {base: repository, ours: Tree{"r.git/refs/b": x}, theirs: Tree{"r.git/objects/1": gone}, want: "C:r.git"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			main := w.create(project(c.base))
			fork := w.fork(main, project(c.theirs))
			main.tree = main.tree.With(project(c.ours))
			w.expect(w.merge(main, fork, c.options), c.want)
		})
	}
}

func TestWhatWasLeftOutCanComeLater(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(Tree{".gitignore": Text("*.gen"), "a": Text("1")}))
	fork := w.fork(main, project(Tree{"a": Text("2"), "b.gen": Text(""), "c.gen": Text("")}))
	w.expect(w.merge(main, fork, Options{}), "M:a !:b.gen !:c.gen")
	w.expect(w.merge(main, fork, paths("b.gen")), "A:b.gen")
	fork.tree = fork.tree.With(project(Tree{".gitignore": {}}))
	w.expect(w.merge(main, fork, Options{}), "D:.gitignore A:c.gen")
}

func TestSettlingADeletionRemovesItsFolder(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(Tree{"d/a": Text("1"), "d/b": Text("1")}))
	fork := w.fork(main, project(Tree{"d": {}}))
	main.tree["/workspace/d/a"] = Text("2")
	w.expect(w.merge(main, fork, Options{}), "D:d/b C:d/a")
	w.expect(w.merge(main, fork, Options{Settle: Theirs}), "D:d D:d/a")
}

func TestMergesThatCrossedAndDisagree(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(Tree{"a": Text("1")}))
	fork := w.fork(main, project(Tree{"a": Text("2")}))
	delete(main.tree, "/workspace/a")
	ours, theirs := w.commit(main), w.commit(fork)
	w.mergeCommit(main, theirs, Options{Settle: Ours})
	w.mergeCommit(fork, ours, Options{Settle: Ours})
	w.expect(w.merge(main, fork, Options{}), "C:a")
}

func TestADroppedBaseGivesWayToAnOlderOne(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(nil))
	first := main.head
	fork := w.fork(main, project(Tree{"a": Text("")}))
	w.commits[fork.head].dropped = true
	if result := w.merge(main, fork, Options{}); summary(result) != "A:a" || result.Bases[0] != first {
		t.Errorf("got %+v", result)
	}
}

func TestGitFolders(t *testing.T) {
	w := newWorld(t)
	run := func(b *box, script string) {
		t.Helper()
		dir := w.write(b.tree)
		Shell(t, dir+"/workspace", script)
		b.tree = Read(t, dir)
	}
	main := w.create(project(nil))
	run(main, "git init -q --template=; echo 1 >a; echo '*.log' >.gitignore; git add .; git commit -qm one")
	fork := w.fork(main, nil)
	run(fork, `echo 2 >a; echo >kept.log; git add -f a kept.log; git commit -qm two; git gc -q --prune=now
		git init -q --template= lib; cd lib; echo >b; git add .; git commit -qm lib`)
	run(main, "echo >c; git add c; git commit -qm three")
	ours := below(main.tree, "/workspace/.git")

	p, err := w.plan(main, w.commit(fork), Options{}, newLimits())
	Must(t, err)
	// Cut short at any step, the new repository is none, and the next merge completes it.
	for _, steps := range []int{len(p.steps) / 2, len(p.steps) - 3} {
		live := w.write(main.tree)
		Must(t, (&plan{steps: p.steps[:steps]}).apply(t.Context(), Open(t, live)))
		cut := &box{tree: Read(t, live), head: main.head}
		if cut.tree["/workspace/lib/.git/HEAD"] != (File{}) || !cut.tree["/workspace/lib/.git"].IsFolder() {
			t.Fatalf("after %d steps: %v", steps, cut.tree)
		}
		result := w.merge(cut, fork, Options{})
		if len(result.Conflicts) > 0 || fmt.Sprint(result.LeftOut) != "[/workspace/.git]" || !maps.Equal(below(cut.tree, "/workspace/.git"), ours) {
			t.Fatal(summary(result))
		}
		run(cut, `git fsck --strict; grep 2 a; test -e kept.log; cd lib; git fsck --strict; test "$(git log --format=%s)$(git status -s)" = lib`)
	}
}

func TestRefusals(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(Tree{"text": fields("x", "x"), ".git/HEAD": Text("")}))
	fork := w.fork(main, project(Tree{"text": fields("y", "x"), "d/a": Text(""), "d/b": Text("")}))
	main.tree["/workspace/text"] = fields("x", "y")
	refused := func(into, from *box, options Options, limits limits, kind syscall.Errno, words string) {
		t.Helper()
		if _, err := w.plan(into, w.commit(from), options, limits); fs.Errno(err) != kind || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	refused(main, fork, paths("typo"), newLimits(), syscall.ENOENT, "/workspace/typo")
	refused(main, fork, paths(".git/HEAD"), newLimits(), syscall.EINVAL, "use git")
	refused(main, w.create(project(nil)), Options{}, newLimits(), syscall.EINVAL, "no commit in common")
	bare := w.create(nil)
	refused(bare, w.fork(bare, nil), Options{}, newLimits(), syscall.ENOENT, "name the paths")
	for i := range 6 {
		l := newLimits()
		tight := []*budget{l.paths, l.names, l.text, l.read, l.ancestors, l.lineage}[i]
		tight.left = 2
		refused(main, fork, Options{}, l, syscall.EFBIG, tight.refusal.Error())
	}
}

func TestTheDefaultFolderAndWhatIsElsewhere(t *testing.T) {
	w := newWorld(t)
	main := w.create(Tree{"/home/user/a": Text("1"), "/etc/conf/a": Text("1")})
	fork := w.fork(main, Tree{"/home/user/a": Text("2"), "/etc/conf/a": Text("2")})
	var usual Options
	usual.Dir = "/home/user"
	expect := func(options Options, changes, places string) {
		t.Helper()
		result := w.merge(main, fork, options)
		w.expect(result, changes)
		if got := fmt.Sprint(result.Paths, result.Elsewhere); got != places {
			t.Errorf("the paths and what is elsewhere are %s, want %s", got, places)
		}
	}
	expect(usual, "M:/home/user/a", "[/home/user] [/etc/conf]")

	fork.tree = fork.tree.With(project(Tree{"b": Text("1"), "../home/user/a": Text("3")}))
	expect(usual, "A:/workspace A:b", "[/workspace] [/etc/conf /home/user]")
	expect(paths("/etc"), "M:/etc/conf/a", "[/etc] []")
	expect(usual, "", "[/workspace] [/home/user]")

	bare := w.create(Tree{"/a": Text("1")})
	usual.Dir = "/"
	if _, err := w.plan(bare, w.commit(w.fork(bare, nil)), usual, newLimits()); fs.Errno(err) != syscall.ENOENT {
		t.Errorf("a merge of the whole disk, unasked, gives %v", err)
	}
}
