package hostgit_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"harness/mountd/internal/hostgit"
	"harness/mountd/internal/hostgit/gittest"
)

func open(t *testing.T, dir string) *hostgit.Repo {
	t.Helper()
	r, err := hostgit.Open(t.Context(), dir)
	if err != nil || r == nil {
		t.Fatalf("Open(%s) = %v, %v", dir, r, err)
	}
	return r
}

func TestOpen(t *testing.T) {
	home := gittest.Home(t)
	head := gittest.Sh(t, home, `repo p; git init -q unborn; mkdir -p p/a/.git plain; ln -s p/a link
		cd p; git tag main; git worktree add -q ../side -b a/b; git worktree add -q --detach ../detached
		git clone -q . '../two
lines'; git rev-parse HEAD`)
	t.Setenv("GIT_DIR", home+"/unborn/.git")
	for dir, want := range map[string][5]string{
		"p":          {"p", "p/.git", "p/.git", "main", head},
		"link":       {"p", "p/.git", "p/.git", "main", head},
		"side":       {"side", "p/.git/worktrees/side", "p/.git", "a/b", head},
		"detached":   {"detached", "p/.git/worktrees/detached", "p/.git", "", head},
		"unborn":     {"unborn", "unborn/.git", "unborn/.git", "main", ""},
		"two\nlines": {"two\nlines", "two\nlines/.git", "two\nlines/.git", "main", head},
	} {
		r := open(t, filepath.Join(home, dir))
		got := [5]string{r.Top, r.GitDir, r.CommonDir, r.Branch, r.Head}
		for i := range 3 {
			want[i] = filepath.Join(home, want[i])
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", dir, got, want)
		}
	}
	if r, err := hostgit.Open(t.Context(), home+"/plain"); r != nil || err != nil {
		t.Errorf("a plain folder gives %v, %v", r, err)
	}
}

func TestBrokenIsAnError(t *testing.T) {
	home := gittest.Home(t)
	gittest.Sh(t, home, `repo p; cd p; repo head; rm head/.git/HEAD; repo config; echo '[' >config/.git/config
		repo ref; echo junk >ref/.git/refs/heads/main; mkdir dangling; echo 'gitdir: /nowhere' >dangling/.git`)
	for _, dir := range []string{"head", "config", "ref", "dangling"} {
		if r, err := hostgit.Open(t.Context(), home+"/p/"+dir); err == nil {
			t.Errorf("%s opens as %+v", dir, r)
		}
	}
	t.Setenv("PATH", home)
	if _, err := hostgit.Open(t.Context(), home+"/p"); err == nil || !strings.Contains(err.Error(), "needs git") {
		t.Errorf("without git: %v", err)
	}
	if _, err := hostgit.GlobalSettings(t.Context()); err != nil {
		t.Errorf("a plain folder needs git: %v", err)
	}
}

func TestRunsNoProgram(t *testing.T) {
	home := gittest.Home(t)
	gittest.Sh(t, home, `repo p; cd p; mkdir a; commit a/b x; commit a.b x; commit B x
		printf '#!/bin/sh\ntouch ~/ran\n' >.git/hooks/reference-transaction; chmod +x .git/hooks/reference-transaction
		git config core.fsmonitor .git/hooks/reference-transaction`)
	r := open(t, home+"/p")
	tracked, err := r.Tracked(t.Context())
	if want := []string{"B", "a.b", "a/b", "f"}; err != nil || !slices.Equal(tracked, want) {
		t.Errorf("Tracked = %q, %v", tracked, err)
	}
	if err := r.Run(t.Context(), nil, "update-ref", "refs/x", "HEAD"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(home + "/ran"); err == nil {
		t.Error("a hook ran")
	}
}

func TestSettings(t *testing.T) {
	home := gittest.Home(t)
	gittest.Sh(t, home, `repo p; mkdir -p .config/git; printf global >.config/git/ignore; cd p; echo local >.git/info/exclude
		git config core.ignoreCase yes; git config user.name Local; git config core.hooksPath hooks
		git config include.path ../missing; git config includeIf.onbranch:later.path ../later; git config -f later include.path '~/p/deeper'
		ln -s ../../scripts/check .git/hooks/pre-commit`)
	s, err := open(t, home+"/p").Settings(t.Context())
	if err != nil || string(s.Excludes) != "global\nlocal\n" || !s.IgnoreCase || s.Name != "Local" || s.Email != "test@example.invalid" {
		t.Errorf("got %+v, %v", s, err)
	}
	for _, name := range []string{".gitconfig", ".config/git/config", "p/hooks", "p/missing", "p/later", "p/deeper", "p/scripts/check"} {
		if !slices.Contains(s.Trusted, home+"/"+name) {
			t.Errorf("%s is not among %q", name, s.Trusted)
		}
	}
	t.Chdir(home + "/p")
	if s, err = hostgit.GlobalSettings(t.Context()); err != nil || string(s.Excludes) != "global\n" || s.Name != "Test" {
		t.Errorf("global: %+v, %v", s, err)
	}
}

func TestWhatGitRunsOrObeysIsTrusted(t *testing.T) {
	home := gittest.Home(t)
	gittest.Sh(t, home, `repo p; cd p; mkdir tools; touch tools/strip.py tools/show tools/join 'tools/a b' tools/other
		git config filter.strip.clean 'python3 tools/strip.py tools/ %f'
		git config diff.show.textconv '"$(git rev-parse --show-toplevel)"/tools/show'
		git config merge.join.driver './tools/join %O %A %B'
		git config diff.external '"tools/a b"'
		git config alias.other '!tools/other'
		git config --global init.templateDir '~/p/template'
		git config --global core.attributesFile '~/.attributes'; ln -s p/attributes ~/.attributes
		ln -s ../../local .git/info/attributes; ln -s ../../sparse .git/info/sparse-checkout`)
	s, err := open(t, home+"/p").Settings(t.Context())
	var got []string
	for _, name := range s.Trusted {
		if inside, ok := strings.CutPrefix(name, home+"/p/"); ok && !strings.HasPrefix(inside, ".git") {
			got = append(got, inside)
		}
	}
	if want := []string{"attributes", "local", "sparse", "template", "tools/a b", "tools/join", "tools/show", "tools/strip.py"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestRunsAsTheOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	home := gittest.Home(t)
	gittest.Sh(t, home, `repo p; echo private >private; chmod 600 private; git -C p config core.excludesFile ~/private
		chown -R 54321:54321 p; chmod 755 . ..`)
	r := open(t, home+"/p")
	if err := r.Run(t.Context(), nil, "update-ref", "refs/x", "HEAD"); err != nil {
		t.Error(err)
	}
	if others := gittest.Sh(t, home, `find p ! -user 54321 -o ! -group 54321`); others != "" {
		t.Errorf("not the owner's: %s", others)
	}
	if s, err := r.Settings(t.Context()); err == nil {
		t.Errorf("root's file was read: %q", s.Excludes)
	}
}
