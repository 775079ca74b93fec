package merge

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/cas"
	. "harness/mountd/internal/entry/entrytest"
	"harness/mountd/internal/feature/diff"
)

func threeWay[V comparable](base, ours, theirs V) (_ V, clean bool) {
	if base == ours {
		return theirs, true
	}
	return ours, base == theirs || ours == theirs
}

// leaf is what a tree has at a path, unless that is a folder.
func leaf(tree Tree, name string) File {
	if tree[name].IsFolder() {
		return File{}
	}
	return tree[name]
}

// modelMerge merges files and links, whose texts are all made by fields.
func modelMerge(base, ours, theirs File) (merged File, clean bool) {
	kind := func(f File) uint32 { return f.Mode & syscall.S_IFMT }
	if merged, clean = threeWay(base, ours, theirs); clean || kind(base) != syscall.S_IFREG || kind(ours) != kind(base) || kind(theirs) != kind(base) {
		return merged, clean
	}
	if merged.Mode, clean = threeWay(base.Mode, ours.Mode, theirs.Mode); !clean {
		return ours, false
	}
	if merged.Content, clean = threeWay(base.Content, ours.Content, theirs.Content); clean || strings.Contains(base.Content+ours.Content+theirs.Content, "\x00") {
		return merged, clean
	}
	b, o, t := strings.SplitAfter(base.Content, "\n"), strings.SplitAfter(ours.Content, "\n"), strings.SplitAfter(theirs.Content, "\n")
	for i := range b {
		if o[i], clean = threeWay(b[i], o[i], t[i]); !clean {
			return ours, false
		}
	}
	merged.Content = strings.Join(o, "")
	return merged, true
}

func below(tree Tree, top string) Tree {
	part := maps.Clone(tree)
	maps.DeleteFunc(part, func(name string, _ File) bool { return !diff.Within(name, top) })
	return part
}

func randomFiles() *rapid.Generator[File] {
	value := rapid.SampledFrom([]string{"x", "x", "y", "z"})
	text := rapid.Custom(func(t *rapid.T) File {
		file := fields(rapid.SliceOfN(value, 3, 3).Draw(t, "fields")...)
		file.Mode = syscall.S_IFREG | rapid.SampledFrom([]uint32{0o644, 0o644, 0o644, 0o755, 0o600}).Draw(t, "mode")
		return file
	})
	return rapid.OneOf(text, text, text, rapid.SampledFrom([]File{{}, {}, Folder(), Link("a"), Link("../b"), Text("\x00x"), Text("\x00y")}))
}

func TestOneMergeAgainstAModel(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "a-\xff"})
	rapid.Check(t, func(t *rapid.T) {
		base := Tree{}.Edited(t, names, randomFiles()).Edited(t, names, randomFiles())
		ours, theirs := base.Edited(t, names, randomFiles()), base.Edited(t, names, randomFiles())
		w := newWorld(t)
		main := w.create(base)
		fork := w.fork(main, nil)
		main.tree, fork.tree = ours, theirs
		options := paths("/")
		conflicts := pathSet{}
		for _, conflict := range w.merge(main, fork, options).Conflicts {
			name := conflict.Path
			conflicts[name] = true
			_, clean := modelMerge(leaf(base, name), leaf(ours, name), leaf(theirs, name))
			clash := ours[name].IsFolder() && leaf(theirs, name) != File{} || theirs[name].IsFolder() && leaf(ours, name) != File{}
			if clean && !clash || maps.Equal(below(base, name), below(ours, name)) || maps.Equal(below(base, name), below(theirs, name)) {
				t.Fatalf("a needless conflict: %q", conflict)
			}
		}
		check := func(winner Tree) {
			all := slices.Concat(slices.Collect(maps.Keys(ours)), slices.Collect(maps.Keys(theirs)), slices.Collect(maps.Keys(main.tree)))
			for _, name := range all {
				got := leaf(main.tree, name)
				want, clean := modelMerge(leaf(base, name), leaf(ours, name), leaf(theirs, name))
				if conflicts.nearest(name) != "" {
					got, want, clean = main.tree[name], winner[name], true
				}
				if got != want || !clean {
					t.Fatalf("%q is %#v; the model has %#v, clean: %v", name, got, want, clean)
				}
			}
		}
		check(ours)
		if again := w.merge(main, fork, options); len(again.Changes) > 0 || len(again.Conflicts) != len(conflicts) {
			t.Fatalf("merged again: %s; the conflicts were %v", summary(again), conflicts)
		}
		options.Settle = rapid.SampledFrom([]Side{Ours, Theirs}).Draw(t, "winner")
		w.merge(main, fork, options)
		check(map[Side]Tree{Ours: ours, Theirs: theirs}[options.Settle])
		w.expect(w.merge(main, fork, paths("/")), "")
	})
}

// In this model each sandbox has one field of each shared file, and files of its own.
// So nothing conflicts, and a merge must give the later of each value that the two
// sides know, though values come back and files are deleted.
func TestManyMergesAgainstAModel(t *testing.T) {
	const most = 4
	folders := []string{"/workspace/a", "/workspace/b"}
	type cell struct {
		folder string
		owner  int
		shared bool
	}
	type value struct {
		time int
		text string
	}
	render := func(known map[cell]value) Tree {
		tree := Tree{}
		for _, folder := range folders {
			var shared []string
			for owner := range most {
				shared = append(shared, known[cell{folder, owner, true}].text)
				if text := known[cell{folder, owner, false}].text; text != "" {
					tree[fmt.Sprint(folder, "/", owner)] = Text(text)
				}
			}
			tree[folder+"/shared"] = fields(shared...)
		}
		return tree.With(nil)
	}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		boxes, known := []*box{w.create(render(nil))}, []map[cell]value{{}}
		var commits []cas.Hash
		knownAt := map[cas.Hash]map[cell]value{}
		commit := func(i int) cas.Hash {
			id := w.commit(boxes[i])
			commits, knownAt[id] = append(commits, id), maps.Clone(known[i])
			return id
		}
		for time := 1; time <= 40; time++ {
			i := rapid.IntRange(0, len(boxes)-1).Draw(t, "sandbox")
			switch move := rapid.SampledFrom([]string{"edit", "merge", "edit", "fork", "merge old", "commit", "edit"}).Draw(t, "move"); {
			case move == "edit":
				at := cell{rapid.SampledFrom(folders).Draw(t, "folder"), i, rapid.Bool().Draw(t, "shared")}
				known[i][at] = value{time, rapid.SampledFrom([]string{"x", "", "y"}).Draw(t, "text")}
				boxes[i].tree = render(known[i])
			case move == "fork" && len(boxes) < most:
				boxes, known = append(boxes, w.fork(boxes[i], nil)), append(known, maps.Clone(known[i]))
			case move == "commit" || len(commits) == 0:
				commit(i)
			default:
				theirs := rapid.SampledFrom(commits).Draw(t, "commit")
				if move != "merge old" {
					theirs = commit(rapid.IntRange(0, len(boxes)-1).Draw(t, "from"))
				}
				top := rapid.SampledFrom(append([]string{"/workspace", "/"}, folders...)).Draw(t, "path")
				result := w.mergeCommit(boxes[i], theirs, paths(top))
				later := maps.Clone(known[i])
				for at, their := range knownAt[theirs] {
					if diff.Within(at.folder, top) && their.time > later[at].time {
						later[at] = their
					}
				}
				// A merge that finds no change on their side leaves no trace.
				if len(boxes[i].sources) > 0 {
					known[i] = later
				}
				if want := render(later); !maps.Equal(boxes[i].tree, want) || len(result.Conflicts) > 0 {
					t.Fatalf("%s %q\n got %#v\nwant %#v", summary(result), result.Conflicts, boxes[i].tree, want)
				}
			}
		}
	})
}
