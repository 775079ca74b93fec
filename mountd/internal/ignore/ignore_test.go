package ignore

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/fs"
	"harness/fs/local"
)

func reader(files map[string]string) Reader {
	return func(name string) ([]byte, error) { return []byte(files[name]), nil }
}

func tracking(paths ...string) func() ([]string, error) {
	return func() ([]string, error) { return paths, nil }
}

// judged checks paths, of which folders end in a slash.
func judged(t *testing.T, r *Rules, in, out string) {
	t.Helper()
	for want, names := range map[bool]string{false: in, true: out} {
		for name := range strings.FieldsSeq(names) {
			bare, isFolder := strings.CutSuffix(name, "/")
			if got, err := r.Excludes(bare, isFolder); got != want || err != nil {
				t.Errorf("%s: excluded is %v (%v), want %v", name, got, err, want)
			}
		}
	}
}

func TestTrackedFilesAndNestedRepositories(t *testing.T) {
	repos := map[string]*Repository{
		".":   {Excludes: []byte("*.swp\n"), Tracked: tracking("build/keep", "lib", "notes", "old.log")},
		"lib": {Excludes: []byte("local\n")},
	}
	judged(t, New(Config{
		Read: reader(map[string]string{".gitignore": "\ufeff*.log\r\nbuild/\r\nlib\r\n", ".harnessignore": "notes\n*.key",
			"lib/.gitignore": "*.o", ".cache/.gitignore": "# made by a tool\n*\n", "logs/.gitignore": "*\n!.gitignore\n"}),
		Repository: func(dir string) (*Repository, error) { return repos[dir], nil },
		Also:       func(name string, _ bool) bool { return name == "private" },
	}), "a old.log build/ build/keep lib/ lib/a.log a.o local logs/ logs/.gitignore",
		"new.log a.swp build/other build/sub/ notes lib/a.o lib/local lib/a.key .cache/ .cache/x logs/x private/ private/x .git/ a/.GIT/config")
}

func TestAProjectInsideARepository(t *testing.T) {
	inside := func(prefix string) *Rules {
		return New(Config{Read: reader(nil), Repository: func(dir string) (*Repository, error) {
			if dir != "." {
				return nil, nil
			}
			return &Repository{Prefix: prefix, IgnoreCase: true, Tracked: tracking("apps/web/kept.log"),
				Above: map[string][]byte{".": []byte("*.log\n/scratch\n/top"), "apps": []byte("web/dist\n!wanted.log")}}, nil
		}})
	}
	judged(t, inside("apps/web"), "top kept.log wanted.log", "a.log A.LOG dist/")
	judged(t, inside("scratch/try"), "a src/ src/a", "")
}

func TestInclude(t *testing.T) {
	include, err := ParsePatterns([]string{".env.test", " ./data/small/ ", "deps/**/*.h", ".git"})
	if err != nil {
		t.Fatal(err)
	}
	judged(t, New(Config{Read: reader(map[string]string{".gitignore": ".env*\ndeps", ".harnessignore": "data"}), Include: include}),
		".env.test a/.env.test data/ data/small/ data/small/x deps/ deps/a/b/ deps/a/b/c.h", ".env data/large/ data/x deps/a/c.c .git/")
	for _, bad := range []string{"", "#a", "a\nb", "[a", "../a", strings.Repeat("a", 2000)} {
		if _, err := ParsePatterns([]string{bad}); fs.Errno(err) != syscall.EINVAL {
			t.Errorf("%.20q: got %v", bad, err)
		}
	}
}

func TestGitNames(t *testing.T) {
	for _, name := range []string{".git", ".GIT", ".Git. ", "git~1", "\u200c.g\u200dit", ".gıt", ".git::$INDEX_ALLOCATION", `.git\x`} {
		if !IsGitName(name) || !InGitFolder("a/"+name+"/b") {
			t.Errorf("%q passes", name)
		}
	}
	for _, name := range []string{"", "git", ".github", ".gitignore", "a.git", "..git"} {
		if IsGitName(name) {
			t.Errorf("%q is taken for git's", name)
		}
	}
}

func TestRulesAgreeWithGit(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "b", "ab", "a.c", "a b", "#a"})
	word := rapid.SampledFrom([]string{"a", "b", "*", "**", "a*", "*.c", "?", "[ab]", "[!a]", `a\ b`, `\#a`})
	pattern := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") + strings.Join(rapid.SliceOfN(word, 1, 3).Draw(t, "words"), "/") +
			rapid.SampledFrom([]string{"", "", "/", " ", "\r"}).Draw(t, "end")
	})
	gitDir := t.TempDir()
	git := func(dir string, args ...string) ([]byte, error) {
		cmd := exec.Command("git", append([]string{"--git-dir", gitDir, "--work-tree", dir, "-c", "core.excludesFile=/dev/null"}, args...)...)
		cmd.Dir = dir
		return cmd.Output()
	}
	if _, err := git(t.TempDir(), "init"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(rt *rapid.T) {
		top := t.TempDir()
		var files []string
		write := func(name, text string) {
			// One that meets a file of its folder's name is just left out.
			if os.MkdirAll(filepath.Join(top, path.Dir(name)), 0o755) == nil && os.WriteFile(filepath.Join(top, name), []byte(text), 0o644) == nil {
				files = append(files, name)
			}
		}
		for _, names := range rapid.SliceOfN(rapid.SliceOfN(name, 0, 2), 1, 3).Draw(rt, "folders") {
			write(path.Join(append(names, GitFile)...), strings.Join(rapid.SliceOfN(pattern, 1, 5).Draw(rt, "rules"), "\n"))
		}
		for _, names := range rapid.SliceOfN(rapid.SliceOfN(name, 1, 4), 20, 20).Draw(rt, "files") {
			write(path.Join(names...), "")
		}
		listed, err := git(top, "ls-files", "-z", "--others", "--exclude-standard")
		if err != nil {
			rt.Fatal(err)
		}
		root, err := local.Open(top)
		if err != nil {
			rt.Fatal(err)
		}
		defer root.Close()
		rules := New(Config{Read: TreeReader(t.Context(), root)})
		for _, file := range files {
			want := !slices.Contains(strings.Split(string(listed), "\x00"), file)
			if got, err := rules.Excludes(file, false); got != want || err != nil {
				rt.Fatalf("%q: excluded is %v (%v), and git says %v", file, got, err, want)
			}
		}
	})
}

func FuzzRules(f *testing.F) {
	f.Add("*.log\n!a/**/b/\n", "a/**/[!x]", "a/c/b")
	f.Fuzz(func(t *testing.T, text, pattern, name string) {
		include, _ := ParsePatterns([]string{pattern})
		if name = path.Clean(name); !filepath.IsLocal(name) {
			return
		}
		rules := New(Config{Read: func(string) ([]byte, error) { return []byte(text), nil }, Include: include})
		if out, _ := rules.Excludes(name+"/.git/config", false); !out {
			t.Error("a git folder was taken in")
		}
	})
}
