package repo

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/mountd/internal/hostgit"
)

// attributesFile, in the guest's git folder, has the attributes that yield to the project's own.
const attributesFile = "info/host-attributes"

// addRules gives the guest the rules that decide what git status shows, and are not among its files.
func (s *seed) addRules(ctx context.Context) error {
	attributes, err := s.Attributes(ctx, s.settings.Config)
	if err != nil {
		return err
	}
	local, err := s.ReadFile(ctx, filepath.Join(s.CommonDir, "info/attributes"))
	if err != nil {
		return err
	}
	s.files["info/exclude"] = ignoresBelow(string(s.settings.Excludes), s.prefix)
	s.files["info/attributes"] = attributesBelow(string(local), s.prefix)
	s.files[attributesFile] = attributesBelow(string(attributes), s.prefix)
	if s.prefix != "" {
		return s.addInheritedRules(ctx)
	}
	sparse, err := s.ReadFile(ctx, filepath.Join(s.GitDir, "info/sparse-checkout"))
	s.files["info/sparse-checkout"] = string(sparse)
	return err
}

// addInheritedRules gives a subfolder the rules of the folders above it.
func (s *seed) addInheritedRules(ctx context.Context) error {
	for dir, rest := s.Top, s.prefix; rest != ""; {
		ignores, err := s.readUnlessLink(ctx, filepath.Join(dir, ".gitignore"))
		if err != nil {
			return err
		}
		attributes, err := s.readUnlessLink(ctx, filepath.Join(dir, ".gitattributes"))
		if err != nil {
			return err
		}
		s.files["info/exclude"] += ignoresBelow(string(ignores), rest)
		s.files[attributesFile] += attributesBelow(string(attributes), rest)
		step, below, _ := strings.Cut(rest, "/")
		dir, rest = filepath.Join(dir, step), below
	}
	return nil
}

// readUnlessLink reads a work tree's rules as git does. A link could lead to any
// of the user's files, and so hand that to the guest.
func (s *seed) readUnlessLink(ctx context.Context, name string) ([]byte, error) {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	return s.ReadFile(ctx, name)
}

// ruleLines leaves out comments and empty lines.
func ruleLines(text string) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// ignoresBelow rewrites ignore rules for the subfolder that prefix leads to, and
// drops those that are about other places.
func ignoresBelow(text, prefix string) string {
	var kept strings.Builder
	for _, line := range ruleLines(text) {
		pattern := strings.TrimPrefix(line, "!")
		for _, below := range patternsBelow(pattern, prefix) {
			kept.WriteString(line[:len(line)-len(pattern)] + below + "\n")
		}
	}
	return kept.String()
}

// attributesBelow does the same for attributes.
func attributesBelow(text, prefix string) string {
	var kept strings.Builder
	for _, line := range ruleLines(text) {
		if end := strings.IndexAny(line, " \t"); end >= 0 {
			for _, below := range patternsBelow(line[:end], prefix) {
				kept.WriteString(below + line[end:] + "\n")
			}
		}
	}
	return kept.String()
}

// patternsBelow returns patterns that match in a subfolder what one from above matches there.
func patternsBelow(pattern, prefix string) []string {
	if prefix == "" || !strings.Contains(strings.TrimRight(pattern, "/ "), "/") {
		return []string{pattern}
	}
	// Each tail is what may be left of the pattern, after the folders so far.
	tails := []string{strings.TrimPrefix(pattern, "/")}
	for _, folder := range hostgit.Split(prefix, "/") {
		var next []string
		for _, tail := range tails {
			next = append(next, tailsBelow(tail, folder)...)
		}
		slices.Sort(next)
		tails = slices.Compact(next)
	}
	for i := range tails {
		tails[i] = "/" + tails[i]
	}
	return tails
}

func tailsBelow(tail, folder string) []string {
	step, rest, _ := strings.Cut(tail, "/")
	if step == "**" {
		// It may take this folder, or none.
		return append(tailsBelow(rest, folder), tail)
	}
	if matches, _ := filepath.Match(strings.ReplaceAll(step, "[!", "[^"), folder); matches && rest != "" {
		return []string{rest}
	}
	return nil
}
