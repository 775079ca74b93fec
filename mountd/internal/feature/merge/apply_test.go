package merge

import (
	"errors"
	"maps"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/mountd/internal/entry"
	. "harness/mountd/internal/entry/entrytest"
)

func TestWhatChangesDuringAMergeIsKept(t *testing.T) {
	w := newWorld(t)
	x, y := Text("x"), Text("y")
	main := w.create(project(Tree{"edited": x, "deleted": x, "d/a": x, "e/a": x, "elsewhere/a": x}))
	fork := w.fork(main, project(Tree{"edited": y, "deleted": {}, "added": y, "d": {}, "e/a": y, "free": y, "new/a": y}))
	p, err := w.plan(main, w.commit(fork), Options{}, newLimits())
	Must(t, err)
	live := w.write(main.tree)
	Shell(t, live+"/workspace", "for f in edited deleted added d/b new; do printf z >$f; done; rm -r e; ln -s elsewhere e")
	want := Read(t, live).With(project(Tree{"free": y, "d/a": {}}))
	Must(t, p.apply(t.Context(), Open(t, live)))
	w.expect(p.result(), "D:d/a A:free C:added C:d C:deleted C:e/a C:edited C:new")
	if got := Read(t, live); !maps.Equal(got, want) || p.part().covers("/workspace/edited") {
		t.Errorf("got %v", got)
	}
}

func TestADraftThatWasLeftBehindIsClearedUp(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(nil))
	fork := w.fork(main, project(Tree{"a": Text("whole")}))
	p, err := w.plan(main, w.commit(fork), Options{}, newLimits())
	Must(t, err)
	live := w.write(main.tree.With(project(Tree{draftName("a"): Text("a part")})))
	Must(t, p.apply(t.Context(), Open(t, live)))
	if got := Read(t, live); !maps.Equal(got, fork.tree) {
		t.Errorf("got %v", got)
	}
}

func TestHolesAttributesAndSpecialFiles(t *testing.T) {
	w := newWorld(t)
	main := w.create(project(Tree{"tagged": Text("x")}))
	fork := w.fork(main, project(Tree{"sparse": Text(""), "pipe": Text(""), "tagged": Text("y")}))
	theirs, dir := w.commit(fork), w.write(fork.tree)
	Shell(t, dir+"/workspace", "rm pipe; mkfifo pipe; printf a >sparse; truncate -s 5G sparse; printf b >>sparse; truncate -s 9G sparse")
	err := unix.Setxattr(dir+"/workspace/tagged", "user.tag", []byte("theirs"), 0)
	hasXattrs := !errors.Is(err, syscall.ENOTSUP)
	w.commits[theirs].root = Disk(t, dir).Root()

	limits := newLimits()
	limits.read.left = 1 << 20
	p, err := w.plan(main, theirs, Options{}, limits)
	Must(t, err)
	live := w.write(main.tree)
	Must(t, p.apply(t.Context(), Open(t, live)))
	w.expect(p.result(), "A:sparse M:tagged !:pipe")

	file, err := os.Open(live + "/workspace/sparse")
	Must(t, err)
	defer file.Close()
	var stat unix.Stat_t
	got := make([]byte, 3)
	_, err = file.ReadAt(got, 5<<30-1)
	Must(t, errors.Join(err, unix.Fstat(int(file.Fd()), &stat)))
	if stat.Size != 9<<30 || stat.Blocks*512 > 64<<10 || string(got) != "\x00b\x00" {
		t.Errorf("%d bytes in %d blocks, with %q", stat.Size, stat.Blocks, got)
	}
	tag := make([]byte, len("theirs"))
	if _, err := unix.Getxattr(live+"/workspace/tagged", "user.tag", tag); hasXattrs && string(tag) != "theirs" {
		t.Errorf("the attribute is %q: %v", tag, err)
	}
}

// With their side's mark, a sync would take the host's edits that were not merged for seen, and undo them.
func TestEachSideKeepsTheMarkOfItsSync(t *testing.T) {
	const name = "user.harness.sync"
	for _, mark := range []string{"base", "ours"} {
		w := newWorld(t)
		marked := func(tree Tree, mark string, others ...string) string {
			dir := w.write(tree)
			for _, name := range append(others, name) {
				if err := unix.Setxattr(dir+"/workspace", name, []byte(mark), 0); err != nil {
					t.Skip("this needs extended attributes: ", err)
				}
			}
			return dir
		}
		main := w.create(project(nil))
		fork := w.fork(main, Tree{"/workspace": folder(0o700)})
		w.commits[fork.head].root = Open(t, marked(main.tree, "base"))
		ours, theirs, live := w.commit(main), w.commit(fork), marked(main.tree, mark)
		w.commits[ours].root = Open(t, marked(main.tree, mark))
		w.commits[theirs].root = Open(t, marked(fork.tree, "theirs", "user.tag"))
		p, err := makePlan(t.Context(), w, ours, theirs, Options{}, newLimits())
		Must(t, err)
		Must(t, p.apply(t.Context(), Open(t, live)))
		got, err := entry.Entry{Node: Open(t, live+"/workspace")}.Xattrs(t.Context())
		if err != nil || summary(p.result()) != "M:/workspace" || got[name] != mark || got["user.tag"] != "theirs" {
			t.Errorf("with the mark %q: got %q, %q, %v", mark, summary(p.result()), got, err)
		}
	}
}
