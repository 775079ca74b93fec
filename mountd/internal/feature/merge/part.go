package merge

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/patch"
)

// maxPart bounds what a merge adds to the next commit's metadata.
const maxPart = 256 << 10

// A pathSet holds clean, absolute paths, each with all that is below it.
type pathSet map[string]bool

// nearest returns the longest member that a path is at or below, or "".
func (s pathSet) nearest(name string) (found string) {
	if s["/"] {
		found = "/"
	}
	for step := range diff.Steps(name) {
		if s[step] {
			found = step
		}
	}
	return found
}

func (s pathSet) sorted() []string { return slices.Sorted(maps.Keys(s)) }

// A part says which files of a source a merge took in. For the rest, such as its
// conflicts, the source is no ancestor, so that the next merge looks at them again.
type part struct{ paths, except pathSet }

func (p part) covers(name string) bool {
	return p.paths.nearest(name) != "" && p.except.nearest(name) == ""
}

// storedPart is a sandbox.Source's Part. Names are quoted, as JSON holds only UTF-8.
type storedPart struct {
	Paths  []string `json:"paths"`
	Except []string `json:"except,omitempty"`
}

// encode may claim less than was taken in, which at worst leads to a conflict
// later. It never claims more.
func (p part) encode() json.RawMessage {
	quoted := func(set pathSet) []string {
		names := set.sorted()
		for i, name := range names {
			names[i] = patch.Quote(name)
		}
		return names
	}
	for except := p.except; !except["/"]; except = foldDeepest(except) {
		stored, _ := json.Marshal(storedPart{quoted(p.paths), quoted(except)}) // strings always encode
		if len(stored) <= maxPart {
			return stored
		}
	}
	return json.RawMessage(`{"paths":[]}`)
}

// foldDeepest puts their folders in the place of the deepest paths.
func foldDeepest(set pathSet) pathSet {
	deepest := 0
	for name := range set {
		deepest = max(deepest, strings.Count(name, "/"))
	}
	if deepest <= 1 {
		return pathSet{"/": true}
	}
	folded := pathSet{}
	for name := range set {
		if strings.Count(name, "/") == deepest {
			name = path.Dir(name)
		}
		folded[name] = true
	}
	return folded
}

// decodePart reads what may have come from a remote. What it cannot read covers nothing.
func decodePart(text json.RawMessage) part {
	var stored storedPart
	if json.Unmarshal(text, &stored) != nil {
		return part{}
	}
	p := part{pathSet{}, pathSet{}}
	for _, name := range stored.Paths {
		p.paths[path.Join("/", patch.Unquote(name))] = true
	}
	for _, name := range stored.Except {
		p.except[path.Join("/", patch.Unquote(name))] = true
	}
	return p
}
