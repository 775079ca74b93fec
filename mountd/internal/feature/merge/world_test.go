package merge

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/core/sandbox"
	. "harness/mountd/internal/entry/entrytest"
)

func TestMain(m *testing.M) { RunSeeded(m) }

// A world is a history whose disks are real folders.
type world struct {
	t       T
	commits map[cas.Hash]*recorded
}

type recorded struct {
	box
	root    fs.Dir
	dropped bool
}

// A box keeps its head and its sources as a sandbox does.
type box struct {
	tree    Tree
	head    cas.Hash
	sources []sandbox.Source
}

func newWorld(t T) *world { return &world{t, map[cas.Hash]*recorded{}} }

// write gives all files one time, so that two copies pass for the same.
func (w *world) write(tree Tree) string {
	dir := tree.Write(w.t)
	for name := range tree {
		Must(w.t, unix.Lutimes(dir+name, []unix.Timeval{{Sec: 1}, {Sec: 1}}))
	}
	return dir
}

func (w *world) lineage(id cas.Hash) (cas.Hash, []sandbox.Source, error) {
	return w.commits[id].head, w.commits[id].sources, nil
}

func (w *world) hasFiles(id cas.Hash) bool { return !w.commits[id].dropped }

func (w *world) files(id cas.Hash) (fs.Dir, error) {
	c := w.commits[id]
	if c.root == nil {
		c.root = Open(w.t, w.write(c.tree))
	}
	return c.root, nil
}

func (w *world) changes(_ context.Context, from, to cas.Hash) ([]ext4.Change, error) {
	return Changes(w.commits[from].tree, w.commits[to].tree), nil
}

func (w *world) record(b *box) cas.Hash {
	id := cas.Hash{1, byte(len(w.commits) * 77), byte(len(w.commits))} // in no useful order
	w.commits[id] = &recorded{box: box{maps.Clone(b.tree), b.head, slices.Clone(b.sources)}}
	return id
}

func (w *world) commit(b *box) cas.Hash {
	b.head, b.sources = w.record(b), nil
	return b.head
}

func (w *world) create(tree Tree) *box {
	b := &box{tree: tree.With(nil)}
	w.commit(b)
	return b
}

func (w *world) fork(b *box, edits Tree) *box {
	id := w.record(b)
	b.sources = append(b.sources, sandbox.Source{ID: id})
	return &box{tree: b.tree.With(edits), head: id}
}

func (w *world) plan(into *box, theirs cas.Hash, options Options, limits limits) (*plan, error) {
	return makePlan(context.Background(), w, w.commit(into), theirs, options, limits)
}

func (w *world) mergeCommit(into *box, theirs cas.Hash, options Options) Result {
	w.t.Helper()
	p, err := w.plan(into, theirs, options, newLimits())
	Must(w.t, err)
	before, live := into.tree, w.write(into.tree)
	Must(w.t, p.apply(context.Background(), Open(w.t, live)))
	into.tree = Read(w.t, live)
	if p.takesAnything() {
		into.sources = append(into.sources, sandbox.Source{ID: theirs, Part: p.part().encode()})
	}
	result := p.result()
	if made := Changes(before, into.tree); !slices.Equal(result.Changes, made) {
		w.t.Fatal(fmt.Sprintf("the merge says %q, and did %q", result.Changes, made))
	}
	return result
}

func (w *world) merge(into, from *box, options Options) Result {
	w.t.Helper()
	return w.mergeCommit(into, w.commit(from), options)
}

func paths(names ...string) (options Options) {
	options.Paths = names
	return options
}

// project moves a tree of relative names into the workspace.
func project(tree Tree) Tree {
	moved := Tree{"/workspace": Folder()}
	for name, file := range tree {
		moved[path.Join("/workspace", name)] = file
	}
	return moved
}

// summary spells a result as "M:a C:b !:left-out", relative to the workspace.
func summary(result Result) string {
	var words []string
	for _, change := range result.Changes {
		words = append(words, string(change.Kind)+":"+change.Path)
	}
	for _, conflict := range result.Conflicts {
		words = append(words, "C:"+conflict.Path)
	}
	for _, name := range result.LeftOut {
		words = append(words, "!:"+name)
	}
	return strings.ReplaceAll(strings.Join(words, " "), "/workspace/", "")
}

func (w *world) expect(result Result, want string) {
	w.t.Helper()
	if got := summary(result); got != want {
		w.t.Fatal(fmt.Sprintf("got %q, want %q; conflicts: %q", got, want, result.Conflicts))
	}
}

// fields is a text whose fields are far enough apart to be merged each by itself.
func fields(values ...string) File {
	var text strings.Builder
	for i, value := range values {
		fmt.Fprintf(&text, "[%d]\n%d=%s\n[/%d]\n", i, i, value, i)
	}
	return Text(text.String())
}
