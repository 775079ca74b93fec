package mirror

import (
	"maps"
	"slices"
	"syscall"
	"testing"
)

func TestMostOfTheProjectIsNotDeleted(t *testing.T) {
	files := listing{"a": "a", "b": "b", "c": "c", "d": "d"}
	for script, refused := range map[string]bool{
		"rm a b c":                      true,
		"rm a; : >b; : >c":              true,
		"rm a b c; touch 1 2 3 4":       true,
		"rm a b":                        false,
		"mkdir e; mv a b c d e":         false,
		"for f in *; do date >$f; done": false,
	} {
		for _, onHost := range []bool{false, true} {
			w := newWorld(t, files)
			b := w.create("b")
			changed, other := b.dir, w.host
			if onHost {
				changed, other = other, changed
			}
			sh(t, changed, script)
			if _, err := b.try(Options{}); refused {
				wantKind(t, err, syscall.EBUSY, "delete or empty 3 of")
				wantListing(t, other, files)
				b.sync(Options{Force: true})
			}
			wantListing(t, other, list(t, changed))
		}
	}
}

func TestAnotherBranchIsRefused(t *testing.T) {
	w := inRepository(t, listing{"f": "1"})
	b := w.create("b")
	b.put(listing{"new": "1"})
	w.sh("git switch -qc other; commit g 1")
	for _, o := range []Options{{}, {InOnly: true}} {
		_, err := b.try(o)
		wantKind(t, err, syscall.EBUSY, "was on the branch main at the last sync, and is on the branch other")
	}
	if result, err := b.try(Options{DryRun: true}); err != nil || result.Refusal == nil {
		t.Errorf("the dry run said %v, %v", result.Refusal, err)
	}
	w.sh("git switch -q main")
	b.wantSync("A:new")
	w.sh("git switch -q other")
	_, err := w.undo(Undo{})
	wantKind(t, err, syscall.EBUSY, "the branch other")
	b.wantSyncWith(Options{Force: true}, "<A:g")
	b.wantSync("")
}

func TestNoGitFolderIsWrittenOrMade(t *testing.T) {
	w := inRepository(t, listing{"f": "1", "hooks/pre-commit": "1", "conf/shared": "#", "half/objects/x": "1", "half/refs/x": "1"})
	w.sh(`git init -q --bare tracked.git; git add tracked.git; git commit -qm bare; git init -q --bare loose.git; repo inner
		git config core.hooksPath hooks; git config include.path ../conf/shared; git -C inner config core.hooksPath own`)
	b := w.create("b")
	before := listAll(t, w.host)
	b.put(listing{".git/config": "x", ".GIT/config": "x", "inner/.git/HEAD": "x", "f.git/.Git": "gitdir: x", ".git\u200c/config": "x",
		"tracked.git/config": "x", "loose.git/config": "x", "half/head": "x", "half/config": "x",
		"bare/HEAD": "x", "bare/objects": "/", "bare/refs": "-> .", "HEAD": "x", "commondir": "x",
		"hooks/pre-commit": "x", "Hooks/post-merge": "x", "inner/own/pre-push": "x", "conf": "-> /tmp", ".harnessignore": "!.env"})
	b.wantSync("A:f.git ?.harnessignore ?HEAD ?Hooks ?bare ?commondir ?conf ?half ?hooks ?inner/own ?tracked.git")
	before["f.git"] = "/"
	if after := listAll(t, w.host); !maps.Equal(after, before) {
		t.Errorf("the host has %q", slices.Sorted(maps.Keys(after)))
	}
	for _, folder := range []string{"/.git/hooks", "/loose.git"} {
		inside := w.box("inside")
		inside.Folder += folder
		wantKind(t, w.ledgers.Copy(t.Context(), &inside.Pair, nil), syscall.EINVAL, "is a git folder")
	}
}

func TestAnUndoBringsTheRefusalBack(t *testing.T) {
	w := newWorld(t, listing{"a": "a", "b": "b", "c": "c"})
	b := w.create("b")
	sh(t, b.dir, "rm *")
	b.sync(Options{Force: true})
	w.wantUndo(Undo{}, "A:a A:b A:c")
	_, err := b.try(Options{})
	wantKind(t, err, syscall.EBUSY, "3 of the 3")
}

func TestWhatACheckoutTakesBackIsNoLoss(t *testing.T) {
	b := newWorld(t, listing{"f": "1"}).create("b")
	b.put(listing{"a": "a", "b": "b", "c": "c"})
	b.sync(Options{})
	b.checkout(b.commits[0])
	b.wantSyncWith(Options{InOnly: true}, "")
	b.wantSync("D:a D:b D:c")
}
