package repo

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"harness/mountd/internal/hostgit"
	"harness/mountd/internal/hostgit/gittest"
)

// spliced makes text of up to most pieces.
func spliced(most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, most), func(p []string) string { return strings.Join(p, "") })
}

func scratchDraft(t *testing.T) draft {
	d, err := newDraft(t.TempDir(), "sha1")
	check(t, err)
	return d
}

func TestNamesAgreeWithGit(t *testing.T) {
	git := scratchDraft(t)
	names := spliced(4, "a", "a", "b/c", "é", "/", ".", ".lock", "@", "{", "-", "%", "+", "%2E", " ", "*", `\`, "~", "\x7f")
	rapid.Check(t, func(t *rapid.T) {
		name, other := names.Draw(t, "name"), names.Draw(t, "other")
		if err := git.Run(t.Context(), nil, "check-ref-format", "refs/heads/"+name); isBranchName(name) != (err == nil) {
			t.Fatalf("git says of %q: %v", name, err)
		}
		component := refComponent(name)
		if !isBranchName(component) || strings.Contains(component, "/") || (component == refComponent(other)) != (name == other) {
			t.Fatalf("%q becomes %q", name, component)
		}
	})
}

func TestSurveyReadsWhatWasListed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		var tips []ref
		for range rapid.IntRange(0, 5).Draw(t, "count") {
			kind := rapid.SampledFrom([]string{"tip", "seed", "has"}).Draw(t, "kind")
			r := ref{id: rapid.StringMatching("[0-9a-f]{40}").Draw(t, "id"), name: rapid.String().Draw(t, "name")}
			lines = append(lines, kind+" "+r.id+" "+r.name)
			if kind == "tip" {
				tips = append(tips, r)
			}
		}
		s, err := parseSurvey(lines, "sha1")
		if err != nil || !slices.Equal(s.tips, tips) || len(s.tips)+len(s.has) != len(lines) {
			t.Fatalf("%q gives %v, %v", lines, s, err)
		}
	})
}

// What passes the checks goes into git's input, a line at a time.
func FuzzSurvey(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("tip " + id + " refs/heads/a/b\nseed " + id + " HEAD\nhas " + id)
	f.Add("tip --all \x1b\x00")
	f.Fuzz(func(t *testing.T, text string) {
		lines := hostgit.Split(text, "\n")
		s, _ := parseSurvey(lines, "sha1")
		for _, tip := range s.tips {
			s.has = append(s.has, tip.id)
			if isBranchName(tip.name) && (strings.ContainsAny(tip.name, " \x00\r\\") || strings.Contains(tip.name, "..")) {
				t.Errorf("%q passes for a name", tip.name)
			}
		}
		for _, id := range s.has {
			if len(id) != 40 || strings.ContainsFunc(id, func(r rune) bool { return !unicode.Is(unicode.ASCII_Hex_Digit, r) }) {
				t.Errorf("%q passes for an ID", id)
			}
		}
		if shown := strings.Join(printable(lines), ""); strings.ContainsFunc(shown, unicode.IsControl) || len(shown) > 40_000 {
			t.Errorf("%q would be shown", shown)
		}
	})
}

func wantNoPassword(t interface{ Fatalf(string, ...any) }, before, after string) {
	for _, start := range []string{"https://me:", "ssh://me:", "me:"} {
		address := start + before + "SECRET" + after + "@example.invalid/a.git"
		if shown, ok := withoutCredentials(address); ok && strings.Contains(shown, "SECRET") {
			t.Fatalf("%q becomes %q", address, shown)
		}
	}
}

// People paste a password into a URL without escaping it.
func TestNoPasswordPasses(t *testing.T) {
	part := spliced(3, "", "a", "1", "/", ":", "@", "?", "#", "%", "%2F", "[", "]", " ", "://")
	rapid.Check(t, func(t *rapid.T) { wantNoPassword(t, part.Draw(t, "before"), part.Draw(t, "after")) })
}

func FuzzWithoutCredentials(f *testing.F) {
	f.Add("", "")
	f.Add("a@b/", "#")
	f.Add("://a/", "")
	f.Fuzz(func(t *testing.T, before, after string) { wantNoPassword(t, before, after) })
}

func TestGitReadsTheConfigurationAsItWasMeant(t *testing.T) {
	git := scratchDraft(t)
	text := spliced(5, "a", " ", ".", `"`, `\`, "#", ";", "]", "\t", "é", "[core]")
	rapid.Check(t, func(t *rapid.T) {
		key := "remote." + text.Draw(t, "remote") + ".url"
		value := text.Draw(t, "value") + "\n" + text.Draw(t, "more")
		config := formatConfig(hostgit.Config{{Key: key, Value: value}})
		got, err := git.Stdin(strings.NewReader(config)).Output(t.Context(), "config", "-z", "--list", "--file", "-")
		if got != key+"\n"+value+"\x00" {
			t.Fatalf("git reads %q as %q, %v", config, got, err)
		}
	})
}

func TestRulesBelowIgnoreWhatGitDoesFromAbove(t *testing.T) {
	top := gittest.Home(t)
	gittest.Sh(t, top, "git init -q; mkdir -p a/b/a/b a/b/b; cd a/b; touch f a/f b/a a/b/f")
	git := scratchDraft(t)
	ignored := func(t *rapid.T, tree, rules, prefix string) []string {
		if err := git.write(map[string]string{"info/exclude": rules + "\n"}); err != nil {
			t.Fatal(err)
		}
		var paths []string
		for _, name := range []string{"f", "a", "b", "a/f", "a/b", "b/a", "a/b/f"} {
			paths = append(paths, prefix+name)
		}
		out, err := git.Env("GIT_WORK_TREE="+tree).Stdin(asLines(paths)).Output(t.Context(), "check-ignore", "--no-index", "--stdin")
		if code := hostgit.ExitCode(err); code != 0 && code != 1 {
			t.Fatal(err)
		}
		paths = hostgit.Split(out, "\n")
		for i := range paths {
			paths[i] = paths[i][len(prefix):]
		}
		return paths
	}
	pattern := rapid.StringMatching(`/?((a|b|\*|\*\*|\[!a\])/){0,3}(a|b|f|\*)/?`)
	rapid.Check(t, func(t *rapid.T) {
		// The folders above are taken in again, as a workspace is never ignored as a whole.
		rules := pattern.Draw(t, "first") + "\n!" + pattern.Draw(t, "second") + "\n!/a\n!/a/b\n"
		below := ignoresBelow(rules, "a/b/")
		if got, wanted := ignored(t, top+"/a/b", below, ""), ignored(t, top, rules, "a/b/"); !slices.Equal(got, wanted) {
			t.Fatalf("%q ignores %q, and %q ignores %q", rules, wanted, below, got)
		}
	})
}

func FuzzRulesBelow(f *testing.F) {
	f.Add("\uFEFF*.o\r\n!/a/**/b/ text\n# note\n**/**/[", "b")
	f.Fuzz(func(t *testing.T, rules, folder string) {
		for _, rewrite := range []func(string, string) string{ignoresBelow, attributesBelow} {
			if below := rewrite(rules, "a/"+folder+"/"); below != "" && !strings.HasSuffix(below, "\n") {
				t.Errorf("%q would run into the next file's rules", below)
			}
		}
	})
}

// Both sides use git at random. The rig checks after each fetch that the host's own files are as they were.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func(from ...string) string { return from[random.IntN(len(from))] }
			r := seeded(t, "repo p; cd p; commit f two")
			var tips []string
			for step := range 12 {
				act := func() string {
					branch := pick("main", "a", "a/b", "a/b/c", "x")
					return pick("git checkout -qB "+branch, "git checkout -qB "+branch, "git branch -qD "+branch, "git branch -M "+branch,
						"git reset -q --hard HEAD~", "git checkout -q --detach", "git reflog expire --expire=now --all; git gc -q --prune=now") + " || true\n"
				}
				r.host(act() + pick(":", fmt.Sprint("commit f host", step)))
				tips = append(tips, r.inGuest(act()+act()+fmt.Sprint("commit f guest", step, "; git rev-parse HEAD")))
				r.fetch()
				r.wantStranded("")
			}
			want(t, "what no ref reaches", r.host("git rev-list "+strings.Join(tips, " ")+" --not --glob=refs/*"), "")
		})
	}
}
