package ignore

import (
	"strings"
	"syscall"

	"github.com/git-pkgs/gitignore"

	"harness/fs"
)

const (
	maxPatterns    = 256
	maxPatternSize = 1024
)

// Patterns name paths as the lines of a .gitignore do. The zero value names none.
type Patterns struct {
	paths *gitignore.Matcher
	// ways match the folders that lead to a pattern with a slash in it, by their
	// depth. Those at 0 have a ** in them, and match at any depth.
	ways map[int]*gitignore.Matcher
}

// ParsePatterns reads patterns as people type them: "./a" is the "a" at the top.
func ParsePatterns(lines []string) (Patterns, error) {
	if len(lines) == 0 {
		return Patterns{}, nil
	}
	if len(lines) > maxPatterns {
		return Patterns{}, fs.Errorf(syscall.E2BIG, "include takes at most %d patterns", maxPatterns)
	}
	p := Patterns{paths: &gitignore.Matcher{}, ways: map[int]*gitignore.Matcher{}}
	for _, line := range lines {
		if err := p.add(strings.TrimSpace(line)); err != nil {
			return Patterns{}, err
		}
	}
	return p, nil
}

func (p Patterns) add(line string) error {
	switch {
	case line == "." || line == "./":
		line = "*"
	case strings.HasPrefix(line, "./"):
		line = line[1:]
	}
	p.paths.AddPatterns([]byte(line), "")
	switch bad := p.paths.Errors(); {
	case line == "" || line[0] == '#' || len(line) > maxPatternSize || strings.ContainsAny(line, "\n\x00"):
		return fs.Errorf(syscall.EINVAL, "%.80q is not a pattern; give one line of a .gitignore, of at most %d bytes", line, maxPatternSize)
	case len(bad) > 0:
		return fs.Errorf(syscall.EINVAL, "%.80q is not a pattern: %s", line, bad[0].Message)
	case Within(line, ".."):
		return fs.Errorf(syscall.EINVAL, "the pattern %.80q leads out of the workspace", line)
	case line[0] == '!' || strings.HasPrefix(line, "**/"):
		return nil
	}
	names := strings.Split(strings.Trim(line, "/"), "/")
	for count := 1; count < len(names); count++ {
		way, depth := "/"+strings.Join(names[:count], "/")+"/", count
		if strings.Contains(way, "**") {
			depth = 0
		}
		if p.ways[depth] == nil {
			p.ways[depth] = &gitignore.Matcher{}
		}
		p.ways[depth].AddPatterns([]byte(way), "")
	}
	return nil
}

// takes reports whether a path is named, lies in a folder that is, or is a folder
// on the way to one that is.
func (p Patterns) takes(name string, isFolder bool) bool {
	if p.paths == nil {
		return false
	}
	onWay := func(depth int) bool { return isFolder && p.ways[depth] != nil && p.ways[depth].MatchPath(name, true) }
	return p.paths.MatchPath(name, isFolder) || onWay(strings.Count(name, "/")+1) || onWay(0)
}
