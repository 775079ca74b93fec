package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"harness/mountd/rig"
)

// submatches returns the pattern's first group, for each of its matches.
func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// A developer's machine has what make deps installs, so no other test misses a
// package that the .deb or the manual leaves out.
func TestEveryInstallBringsTheSamePackages(t *testing.T) {
	needed := submatches(`(?m)^need (\S+)`, readText(t, "../../.ci/deps"))
	if len(needed) == 0 {
		t.Fatal(".ci/deps names no package")
	}
	for path, line := range map[string]string{
		"packaging/control":     `(?m)^Depends: (.*)`,
		"../../docs/install.md": `(?m)^sudo apt-get install (.*)`,
	} {
		listed := submatches(`([^\s,]+)`, strings.Join(submatches(line, readText(t, path)), " "))
		for _, name := range needed {
			if !slices.Contains(listed, name) {
				t.Errorf("%s lacks the package %s", path, name)
			}
		}
	}
}

func TestLinksInTheInstalledDocsResolve(t *testing.T) {
	source, err := filepath.Abs("../..")
	must(t, err)
	checkout, prefix := t.TempDir(), t.TempDir()
	for _, name := range []string{"README.md", "cmd", "docs", "mountd"} {
		must(t, os.Symlink(filepath.Join(source, name), filepath.Join(checkout, name)))
	}
	must(t, os.Symlink(filepath.Dir(rig.Binary(t, "harness")), filepath.Join(checkout, "bin")))
	stage := exec.CommandContext(t.Context(), "sh", "cmd/harness/packaging/stage.sh", prefix, "/usr")
	stage.Dir = checkout
	if said, err := stage.CombinedOutput(); err != nil {
		t.Fatalf("stage.sh: %v\n%s", err, said)
	}
	must(t, filepath.WalkDir(filepath.Join(prefix, "share/doc/harness"), func(page string, _ fs.DirEntry, err error) error {
		if filepath.Ext(page) == ".md" {
			checkLinks(t, page)
		}
		return err
	}))
}

// checkLinks follows a page's relative links, to their headings too.
func checkLinks(t *testing.T, page string) {
	for _, link := range submatches(`\]\(([^):]+)\)`, readText(t, page)) {
		name, anchor, _ := strings.Cut(link, "#")
		target := page
		if name != "" {
			target = filepath.Join(filepath.Dir(page), name)
		}
		if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(readText(t, target)), anchor) {
			t.Errorf("%s: the link %s leads nowhere", filepath.Base(page), link)
		}
	}
}

func anchors(page string) []string {
	punctuation := regexp.MustCompile(`[^\w -]`)
	headings := submatches(`(?m)^#+ (.*)`, page)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return headings
}
