package repo

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestFetchedCommitsStayReachable(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	var fetched []string
	for _, step := range []struct{ script, refs string }{
		{"commit f first", "box/main"},
		{"git commit -q --amend -m amended", "box/main"},
		{"git checkout -qb a; commit f a", "box/a"},
		{"git checkout -q main; git branch -qD a; git checkout -qb a/b; commit f a/b", "box/a/b"},
		{"git checkout -q main; git branch -qD a/b; git checkout -qb a; commit f again", "box/a"},
		{"git checkout -q main; git branch -qD a", ""},
		{"git checkout -q --detach; commit f detached", "box/HEAD"},
		{"git checkout -q main; git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now", "box/main"},
	} {
		fetched = append(fetched, r.inGuest(step.script+"; git rev-parse HEAD"))
		r.wantFetch(step.refs)
	}
	r.host("git reflog expire --expire=now --all; git gc -q --prune=now; git rev-list --objects " + strings.Join(fetched, " "))
}

func TestOnlyTheGuestsWorkGetsARef(t *testing.T) {
	r := seeded(t, "repo p; cd p; git branch stale; git pack-refs --all; commit f two; git branch feature")
	r.host("git branch -qD stale; commit f three")
	r.inGuest("git gc -q; git branch -qD feature; git checkout -q HEAD~")
	r.wantFetch("")
	r.inGuest("git checkout -q main; commit g work")
	moved, err := DryFetch(t.Context(), r.guest, r.Project)
	check(t, err)
	if len(moved) != 1 || moved[0].Ahead {
		t.Errorf("with new commits on both sides, the moves are %v", moved)
	}
	r.host("git reset -q --hard HEAD~")
	moved, err = Fetch(t.Context(), r.guest, r.Project)
	check(t, err)
	if len(moved) != 1 || !moved[0].Ahead {
		t.Errorf("with new commits in the guest alone, the moves are %v", moved)
	}
}

func TestHistoryThatTheHostHasDroppedComesBack(t *testing.T) {
	r := seeded(t, "repo p; cd p; commit g two")
	r.host("git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
	r.inGuest("commit f work")
	r.wantFetch("box/main")
}

func TestShallowCloneThatTheGuestDeepens(t *testing.T) {
	r := seeded(t, "repo origin; (cd origin; commit f two; commit f three); git clone -q --depth 1 file://$PWD/origin p; cd p")
	r.inGuest("git fetch -q --unshallow; commit f work; git checkout -qb old HEAD~2; commit g work")
	r.wantFetch("box/main box/old")
}

func TestOddSandboxNames(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	r.inGuest("commit f work")
	for name, component := range map[string]string{"a.b": "a.b", "a..b": "a%2E%2Eb", "a.lock": "a%2Elock", "a.": "a%2E", "HEAD": "HEAD"} {
		r.Sandbox = name
		r.wantFetch(component + "/main")
	}
}

func TestCollidingNames(t *testing.T) {
	r := seeded(t, "repo p; cd p; git config core.ignoreCase true")
	r.inGuest("git checkout -qb Fix; commit f one")
	r.wantFetch("box/Fix")
	r.inGuest("git checkout -qb fix main; commit f two")
	r.wantRefusal(`"Fix" and "fix" cannot both be fetched`)
	r.inGuest("git branch -qD Fix")
	r.wantFetch("box/fix")
	want(t, "the refs", r.host("git for-each-ref --format='%(subject)' refs/harness refs/remotes"), "one\ntwo")

	r.Sandbox = "other"
	r.host("git update-ref refs/remotes/harness/other HEAD")
	r.wantRefusal("refs/remotes/harness/other is in the way")
}

func TestFetchFollowsNoSymbolicRef(t *testing.T) {
	r := seeded(t, "repo p; cd p; git symbolic-ref refs/remotes/harness/box/main refs/heads/main")
	r.inGuest("commit f work")
	r.wantFetch("box/main")
}

func TestOneRepositoryDoesNotHoldUpAnother(t *testing.T) {
	r := seeded(t, "repo p; cd p; repo nested")
	r.inGuest("commit f work; cd nested; commit f work; rm -r .git/objects/??")
	moved, err := Fetch(t.Context(), r.guest, r.Project)
	if len(moved) != 1 || moved[0].Dir != "." {
		t.Errorf("the moves are %v", moved)
	}
	wantError(t, err, "p/nested")
}

func TestHostRunsNoProgram(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	const plant = `printf '#!/bin/sh\ntouch %s/ran\n' >.git/run; chmod +x .git/run; mkdir -p .git/hooks
		for hook in reference-transaction post-index-change pre-auto-gc; do cp .git/run .git/hooks/$hook; done
		for key in core.fsmonitor core.pager core.alternateRefsCommand uploadpack.packObjectsHook; do git config $key "$PWD/.git/run"; done`
	r.inGuest("commit f work; " + fmt.Sprintf(plant, r.Folder))
	r.host(fmt.Sprintf(plant, r.Folder))
	moved, err := Fetch(t.Context(), r.guest, r.Project)
	check(t, err)
	r.wantStranded("")
	if _, err := os.Stat(r.Folder + "/ran"); err == nil || len(moved) != 1 {
		t.Errorf("a hook ran, or the moves are wrong: %v", moved)
	}
}

func TestStranded(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	r.inGuest("git checkout -q --detach; commit f tagged; git tag -a -m v v1; git checkout -q main; git worktree add -q --detach ../side; cd ../side; commit f aside")
	r.wantFetch("")
	r.wantStranded("the tag v1 in /workspace; a detached HEAD in /workspace")
	r.guest.useBusybox(t)
	r.wantStranded("any commits in /workspace, as git is no longer on the guest's PATH")
}

func TestFolderWithoutARepositoryCostsTheGuestNothing(t *testing.T) {
	r := seeded(t, "mkdir p; cd p")
	r.wantFetch("")
	if r.guest.runs != 0 {
		t.Errorf("the guest ran %d scripts", r.guest.runs)
	}
}

func TestMovesRefs(t *testing.T) {
	for wanted, paths := range map[bool]string{
		true:  ".git .git/HEAD .git/packed-refs .git/refs/heads/a/b a/.git/refs/heads/x .git/modules/a/HEAD .git/reftable/tables.list",
		false: "f HEAD refs/heads/x a.git/HEAD .gitignore .git/index .git/objects/ab/cd .git/FETCH_HEAD .git/refs/remotes/origin/main",
	} {
		for path := range strings.FieldsSeq(paths) {
			if MovesRefs(path) != wanted {
				t.Errorf("MovesRefs(%q) is %v", path, !wanted)
			}
		}
	}
}

func TestRepositoryOfAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	r := newRig(t, "repo p; cd p; chown -R 54321:54321 .; chmod a+x ~ ~/..")
	r.inGuest("chown -R 0:0 .")
	r.seed()
	r.inGuest("commit f work")
	moved, err := Fetch(t.Context(), r.guest, r.Project)
	check(t, err)
	want(t, "the moves, and what is not the owner's", fmt.Sprint(len(moved), r.host("find . ! -user 54321")), "1")
}
