package job

import (
	"maps"
	"strings"

	"harness/cas"
)

// WithoutPast returns the saved jobs that still run, less all that they have printed,
// and edits their trees to match. The offsets stay, since the guest counts from them.
func WithoutPast(all []Saved, trees map[string]cas.Root) (running []Saved) {
	for _, saved := range all {
		id := saved.Record.ID
		if saved.Record.Status.Ended() {
			maps.DeleteFunc(trees, func(name string, _ cas.Root) bool { return strings.HasPrefix(name, treeName(id, "")) })
			continue
		}
		for file, kept := range map[string]*span{"stdout": &saved.Stdout, "stderr": &saved.Stderr} {
			kept.Start, trees[treeName(id, file)] = kept.End, cas.Empty(min(kept.End, OutputLimit))
		}
		running = append(running, saved)
	}
	return running
}
