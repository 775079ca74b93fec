package guard

import (
	"slices"
	"strings"
)

// Tools maps the common names of tools (Bash, Read, Glob, Grep, Write, Edit,
// WebFetch, WebSearch and Agent) to an agent's own, where those differ.
type Tools map[string][]string

// The kinds of tools that are judged in a way of their own.
const (
	FileChange = "file_change"
	Web        = "web"
)

func kinds() map[string]string {
	return map[string]string{"Bash": "bash", "Read": "file_read", "Glob": "file_read", "Grep": "file_read",
		"Write": FileChange, "Edit": FileChange, "WebFetch": Web, "WebSearch": Web, "Agent": "agent"}
}

// own returns the agent's names for a tool, however that is spelled.
func (t Tools) own(name string) []string {
	for common := range kinds() {
		if !strings.EqualFold(common, name) {
			continue
		}
		if names, differs := t[common]; differs {
			return names
		}
		return []string{common}
	}
	return []string{name}
}

// Kind returns the tool_kind of one of the agent's tools.
func (t Tools) Kind(tool string) string {
	for common, kind := range kinds() {
		if slices.ContainsFunc(t.own(common), func(name string) bool { return strings.EqualFold(name, tool) }) {
			return kind
		}
	}
	return "other"
}

// Tools returns the denied tools, by the agent's names.
func (p Policy) Tools(tools Tools) (names []string) {
	for _, denied := range p.DeniedTools {
		names = append(names, tools.own(denied)...)
	}
	if p.DenyNetwork {
		names = slices.Concat(names, tools.own("WebFetch"), tools.own("WebSearch"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
