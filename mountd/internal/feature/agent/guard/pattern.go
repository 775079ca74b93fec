package guard

import (
	"regexp"
	"slices"
	"strings"
)

func isExpression(pattern string) bool {
	return strings.HasPrefix(pattern, "^") || strings.Contains(pattern, `\`) || strings.Contains(pattern, ".*")
}

// glob returns a pattern without the ending that says "with any arguments",
// which every pattern means.
func glob(pattern string) string {
	pattern = strings.TrimSpace(plain(pattern))
	return strings.TrimSuffix(strings.TrimSuffix(pattern, ":*"), " *")
}

var wordEdge = regexp.MustCompile(`^\w$`)

// expression returns what finds a pattern anywhere in a command, as whole words.
func expression(pattern string) string {
	if isExpression(pattern) {
		return pattern
	}
	if pattern = glob(pattern); pattern == "" {
		return ""
	}
	found := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`)
	if wordEdge.MatchString(pattern[:1]) {
		found = `\b` + found
	}
	if wordEdge.MatchString(pattern[len(pattern)-1:]) {
		found += `\b`
	}
	return found
}

// Commands returns the denied commands that an agent's own rules can express:
// each stands for itself, with or without more arguments, and may hold *.
func (p Policy) Commands() (globs []string) {
	for _, pattern := range p.DeniedCommands {
		if !isExpression(pattern) && glob(pattern) != "" && !strings.ContainsAny(pattern, "()") {
			globs = append(globs, glob(pattern))
		}
	}
	if p.DenyNetwork {
		globs = append(globs, strings.Split(networkPrograms, "|")...)
	}
	for _, g := range p.guards() {
		globs = append(globs, g.commands...)
	}
	slices.Sort(globs)
	return slices.Compact(globs)
}

// Files returns the guarded files for an agent's own rules, as paths that may
// lie in any folder.
func (p Policy) Files() (globs []string) {
	for _, g := range p.guards() {
		globs = append(globs, g.files...)
	}
	return globs
}
