package repo

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"harness/mountd/internal/hostgit/gittest"
)

// A forge is a server, and a guest that has cloned its app.git.
type forge struct {
	Remote
	t     *testing.T
	dir   string
	guest *shell
	notes []string
}

// newForge serves app.git and lib.git to those who know the token. The script
// runs in a work tree of app first, with the server's address in $url. The guest
// of a shallow clone has busybox.
func newForge(t *testing.T, r Remote, script string) *forge {
	f := &forge{Remote: r, t: t, dir: gittest.Home(t), guest: newShell(t)}
	backend := &cgi.Handler{
		Path: gittest.Sh(t, f.dir, "git --exec-path") + "/git-http-backend", InheritEnv: []string{"HOME"},
		Env: []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "token" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	f.URL, f.Secret, f.guest.env = server.URL+"/app.git", "FORGE", []string{"FORGE=token"}
	f.server("url=" + server.URL + "; repo lib; git clone -q --bare lib lib.git; repo app; cd app; commit f two\n" + script + "\ngit clone -q --bare . ../app.git")
	if r.Depth > 0 {
		f.guest.useBusybox(t, "git")
	}
	var err error
	f.notes, err = Clone(t.Context(), f.guest, f.Remote)
	check(t, err)
	return f
}

func (f *forge) server(script string) string {
	f.t.Helper()
	return gittest.Sh(f.t, f.dir, script)
}

// has reports whether a ref on the server reaches a file with the text.
func (f *forge) has(text string) bool {
	return strings.Contains(f.server("for r in app lib; do git -C $r.git log --all -p -m; done"), text)
}

func (f *forge) pushAll() error { return PushAll(f.t.Context(), f.guest, f.Remote, "box", "") }

const (
	addSubmodule = "git submodule -q add ../lib; git config -f .gitmodules submodule.lib.url ../lib.git; git commit -qam lib"
	conflict     = "git checkout -qb other; commit f WORK; git checkout -q work; commit f ours; git merge other >/dev/null || true; "
	moveOn       = "cd app.git; git update-ref refs/heads/work $(git commit-tree -p work -m other work^{tree})"
)

func TestPushAll(t *testing.T) {
	for _, c := range []struct{ name, work, refusal, remedy string }{
		{"a file", "echo WORK >g", "", ""},
		{"another branch", "git checkout -qb fix; commit g WORK; git checkout -q work", "", ""},
		{"a branch that was left", "commit g WORK; git checkout -qb fix HEAD~", "", ""},
		{"a detached HEAD", "git checkout -q --detach; commit g WORK", "", ""},
		{"a hook that refuses commits", "echo exit 1 >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; echo WORK >g", "", ""},
		{"a remote-tracking branch that lies", "commit g WORK; git update-ref refs/remotes/origin/work HEAD", "", ""},
		{"another origin", "git init -q --bare ../fake; git remote set-url origin $PWD/../fake; commit g WORK; git push -q origin work", "", ""},
		{"someone else's branch", "git checkout -q main; commit g WORK; git checkout -q work", "the branch main in /workspace", "git merge -q main"},
		{"a tag", "git checkout -q --detach; commit g WORK; git tag v1; git checkout -q work", "the tag v1", "git push -q origin v1"},
		{"a stash", "echo WORK >>f; git stash -q", "a stash in /workspace", "git stash pop -q"},
		{"a nested repository", "repo 'a b'; cd 'a b'; commit g WORK", "in /workspace/a b", "rm -rf 'a b/.git'"},
		{"an ignored repository", "echo n >.gitignore; git init -q n; echo WORK >n/g", "uncommitted changes in /workspace/n", "mv n/g .; rm -rf n"},
		{"a worktree", "git worktree add -q ../side; echo WORK >../side/g", "uncommitted changes in /side", "cd ../side; git add g; git commit -qm g"},
		{"a submodule's file", "echo WORK >lib/g", "uncommitted changes in /workspace/lib", "cd lib; commit g more; git push -q origin HEAD:main"},
		{"a submodule's commit", "cd lib; commit g WORK", "of the submodule lib", "git -C lib push -q origin HEAD:main"},
		{"a removed submodule", "(cd lib; git checkout -qb fix; commit g WORK); git rm -qf lib", "the branch fix in /workspace/.git/modules/lib",
			"git --git-dir=.git/modules/lib --work-tree=. push -q origin fix"},
		{"an empty submodule", "git submodule -q deinit lib; echo WORK >lib/g", "the files in /workspace/lib", "mv lib/g ."},
		{"a file assumed unchanged", "git update-index --assume-unchanged f manual; echo WORK >>f", "the changes to /workspace/f, which", "git update-index --no-assume-unchanged f"},
		{"a file that git skips", "git update-index --skip-worktree f manual; rm manual; echo WORK >>f", "the changes to /workspace/f, which", "git update-index --no-skip-worktree f"},
		{"a merge", conflict, "an unfinished merge", "echo WORK >f; git commit -qam merged"},
		{"markers in a file", conflict + "git reset -q", "f, which has conflict markers", "echo WORK >f"},
		{"markers in a commit", conflict + "git commit -qam merged", "puts conflict markers in f", "echo WORK >f; git commit -qa --amend -m merged"},
		{"markers on another branch", "git checkout -qb fix; commit g '<<<<<<< HEAD'; git checkout -q work", "puts conflict markers in g", "git branch -qD fix; echo WORK >g"},
		{"more markers", "echo '<<<<<<< HEAD' >>manual", "manual, which has conflict markers", "git checkout -q HEAD manual; echo WORK >>manual"},
		{"no repository", "echo WORK >g; mv .git ../kept", "its repository is gone", "mv ../kept .git"},
	} {
		t.Run(c.name, func(t *testing.T) {
			// About half of the clones are shallow.
			f := newForge(t, Remote{Branch: "work", Depth: len(c.name) % 2}, "commit manual '<<<<<<< example'; "+addSubmodule)
			f.guest.sh(t, c.work)
			if c.refusal != "" {
				wantError(t, f.pushAll(), c.refusal)
				f.guest.sh(t, c.remedy)
			}
			check(t, f.pushAll())
			if !f.has("WORK") || f.has("<<<<<<< HEAD") {
				t.Errorf("the server has:\n%s", f.server("git -C app.git log --all -p"))
			}
			want(t, "the server's main", f.server("git -C app.git rev-parse main"), f.server("git -C app rev-parse main"))
		})
	}
}

func TestPushNeverForces(t *testing.T) {
	f := newForge(t, Remote{Branch: "work", Depth: 1}, "git branch work")
	f.server(moveOn)
	check(t, f.pushAll())
	f.guest.sh(t, "echo WORK >g")
	wantError(t, f.pushAll(), "rejected")
	want(t, "the server's last commit", f.server("git -C app.git log -1 --format=%s work"), "other")
	f.guest.sh(t, "git pull -q --rebase")
	check(t, Push(t.Context(), f.guest, f.Remote, "box", ""))
	want(t, "the server's last commit", f.server("git -C app.git log -1 --format='%an: %s' work"), "Test: Save the work of sandbox box")
	f.server(moveOn)
	check(t, f.pushAll())
}

func TestPushAllAsksTheServer(t *testing.T) {
	f := newForge(t, Remote{Branch: "work"}, "")
	f.guest.sh(t, "echo WORK >g")
	check(t, Push(t.Context(), f.guest, f.Remote, "box", "a message"))
	f.server("git -C app.git branch -qD work; mv app.git away")
	check(t, Push(t.Context(), f.guest, f.Remote, "box", ""))
	wantError(t, f.pushAll(), "not found")
	f.server("mv away app.git")
	check(t, f.pushAll())
	want(t, "the server's last commit", f.server("git -C app.git log -1 --format=%s work"), "a message")
}

func TestPushFromACloneOfTheFirstRelease(t *testing.T) {
	f := newForge(t, Remote{Branch: "work"}, "git tag v1 HEAD~; git branch work")
	f.guest.sh(t, "rm .git/harness-* ../etc/gitconfig")
	f.server(moveOn)
	check(t, f.pushAll())
	f.guest.sh(t, "git pull -q --ff-only; echo WORK >g")
	check(t, f.pushAll())
	want(t, "the server's file", f.server("git -C app.git show work:g"), "WORK")
}

func TestClone(t *testing.T) {
	f := newForge(t, Remote{}, addSubmodule+`; git submodule -q add ../lib gone; git config -f .gitmodules submodule.gone.url $url/gone.git; git commit -qam gone`)
	if len(f.notes) != 1 || !strings.Contains(f.notes[0], "the submodule gone was left empty") {
		t.Errorf("the notes are %q", f.notes)
	}
	want(t, "the clone", f.guest.sh(t, "git status -sb; cat lib/f; git -C lib config user.email"), "## main...origin/main\none in lib\ntest@example.invalid")
	check(t, f.pushAll())
	f.guest.sh(t, "git checkout -q --detach; echo WORK >g")
	wantError(t, f.pushAll(), "a detached HEAD")
}
