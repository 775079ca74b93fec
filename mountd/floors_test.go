package mountd

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// goList returns the words of each line that go list prints.
func goList(t *testing.T, args ...string) (lines [][]string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	command.Stderr = t.Output()
	out, err := command.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %q: %v", args, err)
	}
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

// floorOf counts from the ground, where the core is, and the packages that serve every floor.
func floorOf(path string) int {
	folder, _, _ := strings.Cut(strings.TrimPrefix(path, "harness/mountd/internal/"), "/")
	if path == "harness/mountd" {
		folder = "mountd"
	}
	return 1 + slices.Index([]string{"feature", "ops", "view", "mountd"}, folder)
}

func TestEachFloorImportsOnlyThoseBelow(t *testing.T) {
	occupied := map[int]bool{}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		occupied[floorOf(line[0])] = true
		for _, imported := range line[1:] {
			if floorOf(imported) > floorOf(line[0]) {
				t.Errorf("%s imports %s, which is above it", line[0], imported)
			}
		}
	}
	if len(occupied) != 5 {
		t.Errorf("packages were found on the floors %v alone", occupied)
	}
}

func TestTheClientStandsAlone(t *testing.T) {
	for _, line := range goList(t, "-deps", "./client") {
		if path := line[0]; strings.Contains(path, "fuse") || strings.HasPrefix(path, "harness/mountd/internal/") || path == "harness/mountd" {
			t.Errorf("the client depends on %s", path)
		}
	}
}
