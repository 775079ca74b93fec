package repo

import (
	"strings"
	"testing"
)

func TestRoundTrip(t *testing.T) {
	const origin = "repo origin; cd origin; mkdir d; commit d/g two; commit d/g three; git config uploadpack.allowFilter true; cd ..; "
	for _, c := range []struct{ name, script, ref string }{
		{"clone", origin + "git clone -q origin p; cd p; git tag -a -m v v1; git branch other HEAD~", "box/main"},
		{"worktree", "repo p; cd p; git worktree add -q ../side -b feature; cd ../side; commit g two", "box/feature"},
		{"worktree of a bare clone", origin + "git clone -q --bare origin bare; git -C bare worktree add -q ../p main; cd p", "box/main"},
		{"separate git folder", "repo p --separate-git-dir=elsewhere; cd p", "box/main"},
		{"borrowed objects", origin + "git clone -q --shared origin p; cd p", "box/main"},
		{"shallow", origin + "git clone -q --depth 1 file://$PWD/origin p; cd p", "box/main"},
		{"without old files", origin + "git clone -q --filter=blob:none file://$PWD/origin p; cd p", "box/main"},
		{"without old trees", origin + "git clone -q --filter=tree:0 file://$PWD/origin p; cd p", "box/main"},
		{"sparse", origin + "git clone -q --sparse --filter=blob:none file://$PWD/origin p; cd p", "box/main"},
		{"sparse index", origin + "git clone -q origin p; cd p; git sparse-checkout set --sparse-index none", "box/main"},
		{"split index", "repo p; cd p; git update-index --split-index", "box/main"},
		{"unborn", "git init -q -b trunk p; cd p; echo 1 >f; echo 2 >g; git add f", "box/trunk"},
		{"empty", "git init -q p; cd p", "box/main"},
		{"orphan", "repo p; cd p; git checkout -q --orphan pages", "box/pages"},
		{"detached", "repo p; cd p; git checkout -q --detach; commit f two", "box/HEAD"},
		{"SHA-256", "repo p --object-format=sha256; cd p", "box/main"},
		{"a tag with the branch's name", "repo p; cd p; git tag main", "box/main"},
		{"a file called HEAD", "repo p; cd p; commit HEAD two", "box/main"},
		{"odd names", `repo 'a "b": c'; cd a*; git checkout -qb "größe/#1'"; commit ' -x y' two; commit 'é*' three`, "box/größe/#1'"},
		{"unfinished work", `repo p; cd p; for f in a b c d e; do commit $f $f; done
			echo staged >>a; git add a; echo more >>a; git rm -q b; git mv c moved; rm d; chmod +x e
			echo new >new; git add -N new; echo other >untracked; ln -s f link; git add link
			git update-index --assume-unchanged f; echo hidden >>f`, "box/main"},
		{"conflict", "repo p; cd p; git checkout -qb b; commit f b; git checkout -q main; commit f main; git merge b || true", "box/main"},
		{"local rules", "repo p; cd p; echo '*.o' >.git/info/exclude; touch a.o; git config core.fileMode false; chmod +x f", "box/main"},
		{"the user's attributes", `repo p; cd p; mkdir -p ~/.config/git; echo '* text' >~/.config/git/attributes; printf 'a\r\n' >g; git add g; git commit -qm g`, "box/main"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := seeded(t, c.script)
			r.wantSame("git --no-optional-locks status --porcelain=v2 --branch; git log --all --format='%H %D' --; git config user.name; git config user.email")
			r.wantFetch("")
			r.wantStranded("")
			head := r.inGuest("git fsck --no-dangling >&2; echo work >work; git add -A; git commit -qm work; git rev-parse HEAD")
			r.wantStranded(map[bool]string{true: "a detached HEAD", false: "the branch " + c.ref[len("box/"):]}[c.name == "detached"] + " in /workspace")
			r.wantFetch(c.ref)
			want(t, "the fetched file", r.host("git show "+head+":work"), "work")
			r.wantStranded("")
			r.wantFetch("")
		})
	}
}

const withSubmodules = `repo deep; repo lib; repo unused; repo p
	(cd lib; git submodule -q add ../deep; git commit -qm deep)
	cd p; git submodule -q add ../lib; git submodule -q add ../unused; git commit -qm submodules
	git submodule -q update --init --recursive; git submodule -q deinit unused; repo nested`

func TestSubmodulesAndNestedRepositories(t *testing.T) {
	r := newRig(t, withSubmodules)
	r.guest.useBusybox(t, "git")
	r.Nested = []string{"nested"}
	r.seed()
	r.wantSame("git --no-optional-locks status --porcelain=v2; git submodule status --recursive; git -C nested log --oneline")
	r.wantFetch("")
	r.inGuest("(cd lib/deep; commit f a); (cd lib; git commit -qam b); git commit -qam c; cd nested; commit f d")
	r.wantFetch("box/main lib:box/main lib/deep:box/HEAD nested:box/main")
	r.wantStranded("")
	r.inGuest("git config --global user.name g; git config --global user.email g@example.invalid; repo own -b main; echo x >>lib/f; git -C lib stash -q")
	r.wantFetch("")
	r.wantStranded("a stash in /workspace/lib; the branch main in /workspace/own")
}

func TestWorktreeInsideTheProject(t *testing.T) {
	r := seeded(t, "repo p; cd p; git worktree add -q side")
	r.inGuest("commit f a; cd side; git checkout -q main; commit f b")
	r.wantFetch("box/main side:box+side/main")
}

func TestSubfolder(t *testing.T) {
	r := newRig(t, `repo p; cd p; mkdir -p apps/web; commit secret SECRET; commit apps/web/f two
		printf '*.o\n/apps/web/out\n/f\n' >.gitignore; echo 'apps/**/crlf text' >.gitattributes
		cd apps/web; printf 'a\r\n' >crlf; git add crlf; git commit -qm crlf; touch a.o out new; echo edit >>f`)
	if notes := r.seed(); len(notes) != 1 || !strings.Contains(notes[0], "-Xsubtree=apps/web") {
		t.Errorf("the notes are %q", notes)
	}
	r.wantSame("git --no-optional-locks status --short .")
	r.wantAbsent("SECRET")
	r.wantFetch("")
	r.inGuest("commit g work")
	r.wantFetch("box/main")
	want(t, "the picked file", r.host("git cherry-pick -Xsubtree=apps/web harness/box/main >&2; cat g"), "work")
}

// The guest of another sandbox, or anyone's commit, may have made the links.
func TestRulesAboveASubfolderAreNotReadThroughLinks(t *testing.T) {
	r := seeded(t, `echo 'SECRET text' >key; repo p; cd p; mkdir web; commit web/f two; ln -s ../key .gitignore; ln -s ../key .gitattributes; cd web`)
	r.wantAbsent("SECRET")
}

func TestFolderThatARepositoryAboveDoesNotTrack(t *testing.T) {
	r := seeded(t, "repo .; mkdir p; cd p; touch g")
	want(t, "the guest's files", r.inGuest("ls -A"), "g")
}

// wantAbsent looks in the guest's git folder, and in all its objects.
func (r *rig) wantAbsent(text string) {
	r.t.Helper()
	want(r.t, "what holds "+text, r.inGuest("grep -rl "+text+" .git || true; git cat-file --batch-all-objects --batch | grep -a "+text+" || true"), "")
}

func TestSecretsStayOnTheHost(t *testing.T) {
	r := newRig(t, `repo p; cd p; commit tracked public
		echo SECRET stashed >>f; echo SECRET untracked >u; git stash -qu
		commit f 'SECRET undone'; git reset -q --hard HEAD~
		git notes add -m 'SECRET note'
		git update-ref refs/remotes/harness/other/main "$(git commit-tree -m 'SECRET of another sandbox' HEAD^{tree})"
		echo SECRET staged | tee .env >>tracked; git add .env tracked
		git gc -q
		echo SECRET >.git/hooks/pre-commit
		git remote add origin https://me:SECRET@example.invalid/a.git
		git remote add token https://SECRET@example.invalid/b.git?key=SECRET
		git remote add helper 'ext::run SECRET'
		git remote add bracket 'ext::run [SECRET]'
		git config remote.origin.pushurl ssh://me:SECRET@example.invalid/a.git
		git config branch.main.remote https://SECRET@example.invalid/a.git
		git config submodule.s.url https://SECRET@example.invalid/s.git
		git config http.extraHeader 'Authorization: SECRET'
		git config url.https://SECRET@example.invalid/.insteadOf https://example.invalid/
		git config --global credential.helper '!echo SECRET'
		git config core.sshCommand 'ssh -i SECRET'
		git config alias.x '!SECRET'`)
	r.Omitted = []string{".env", "tracked"}
	r.inGuest("rm .env tracked")
	r.seed()
	r.wantAbsent("SECRET")
	want(t, "origin", r.inGuest("git remote get-url origin"), "https://example.invalid/a.git")
	want(t, "what a commit of everything changes", r.inGuest("git add -A; git status --short"), "")
}

func TestPlaceholderIdentity(t *testing.T) {
	r := seeded(t, "repo p; rm .gitconfig; cd p")
	want(t, "the author", r.inGuest("commit f two; git log -1 --format='%an %ae'"), "harness harness@localhost")
}

func TestFilteredFilesAreNotCommittedInTheClear(t *testing.T) {
	r := newRig(t, `repo p; cd p; git config filter.crypt.clean 'tr A-Z a-z'; commit .gitattributes 'key filter=crypt'; echo SECRET >key; git add key; git commit -qm key`)
	if notes := r.seed(); len(notes) != 1 {
		t.Errorf("the notes are %q", notes)
	}
	r.inGuest("touch new; git add -A; git commit -qm all")
	r.wantAbsent("SECRET")
}

func TestGuestWithoutGit(t *testing.T) {
	for _, hasShell := range []bool{true, false} {
		r := newRig(t, "repo p; cd p")
		r.guest.useBusybox(t)
		if !hasShell {
			r.inGuest("rm ../bin/sh")
		}
		r.seed()
		r.wantFetch("")
		r.wantStranded("")
		want(t, "the status, once there is a git", r.host("git -C "+r.guest.dir+"/workspace status -sb"), "## main")
	}
}

// The first release copied .git as it did any file or folder.
func TestSandboxesOfTheFirstRelease(t *testing.T) {
	t.Run("a copied folder", func(t *testing.T) {
		r := newRig(t, withSubmodules+"; git branch old; echo x >>f; git stash -q")
		r.host("cp -a . " + r.guest.dir + "/workspace; commit g later; git branch -f old")
		r.inGuest("git config --global user.name g; git config --global user.email g@example.invalid; commit f work; cd lib; commit f work")
		r.seed()
		r.wantFetch("box/main lib:box/main")
		r.wantStranded("")
	})
	t.Run("a .git file that leads nowhere", func(t *testing.T) {
		r := newRig(t, "repo p; cd p; git worktree add -q ../side; cd ../side")
		r.inGuest("echo gitdir: /nowhere/.git/worktrees/side >.git")
		r.wantFetch("")
		r.seed()
		r.inGuest("commit f work")
		r.wantFetch("box/side")
	})
}
