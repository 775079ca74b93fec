package merge

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/core/sandbox"
)

// A history is the commits that a merge may read.
type history interface {
	// lineage returns nothing for a commit whose record is gone.
	lineage(id cas.Hash) (parent cas.Hash, sources []sandbox.Source, err error)
	// hasFiles is false for a commit that was dropped.
	hasFiles(id cas.Hash) bool
	files(id cas.Hash) (fs.Dir, error)
	changes(ctx context.Context, from, to cas.Hash) ([]ext4.Change, error)
}

// An edge leads from a commit to one whose files it has taken in.
type edge struct {
	to   cas.Hash
	part *part // nil for all files
}

// An ancestry is all that two commits descend from. Since a merge may take in only
// some paths, what is an ancestor depends on the path.
type ancestry struct {
	history history
	edges   map[cas.Hash][]edge
	// borders are the paths that any part names. All the paths whose nearest
	// border is the same have the same ancestors.
	borders pathSet
}

func readAncestry(ctx context.Context, h history, limits limits, tips ...cas.Hash) (*ancestry, error) {
	a := &ancestry{history: h, edges: map[cas.Hash][]edge{}, borders: pathSet{"/": true}}
	for pending := slices.Clone(tips); len(pending) > 0; pending = pending[1:] {
		id := pending[0]
		if _, read := a.edges[id]; read || id.IsZero() {
			continue
		}
		if err := limits.ancestors.spend(1); err != nil {
			return nil, err
		}
		parent, sources, err := h.lineage(id)
		if err != nil {
			return nil, err
		}
		edges := []edge{{to: parent}}
		for _, source := range sources {
			if err := limits.lineage.spend(int64(len(source.ID) + len(source.Part))); err != nil {
				return nil, err
			}
			edges = append(edges, a.edgeTo(source))
		}
		a.edges[id] = edges
		for _, e := range edges {
			pending = append(pending, e.to)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *ancestry) edgeTo(source sandbox.Source) edge {
	if len(source.Part) == 0 {
		return edge{to: source.ID}
	}
	p := decodePart(source.Part)
	maps.Copy(a.borders, p.paths)
	maps.Copy(a.borders, p.except)
	return edge{source.ID, &p}
}

// before returns the commits from which one has taken in a path.
func (a *ancestry) before(path string, id cas.Hash) (ids []cas.Hash) {
	for _, e := range a.edges[id] {
		if !e.to.IsZero() && (e.part == nil || e.part.covers(path)) {
			ids = append(ids, e.to)
		}
	}
	return ids
}

// reach returns the tips and their ancestors.
func (a *ancestry) reach(path string, tips []cas.Hash) map[cas.Hash]bool {
	reached := map[cas.Hash]bool{}
	for pending := slices.Clone(tips); len(pending) > 0; pending = pending[1:] {
		if id := pending[0]; !reached[id] {
			reached[id] = true
			pending = append(pending, a.before(path, id)...)
		}
	}
	return reached
}

// bases returns the newest commits that both sides descend from, of those that still
// have their files. There are several only if none of them descends from another.
func (a *ancestry) bases(path string, ours, theirs []cas.Hash) []cas.Hash {
	inOurs := a.reach(path, ours)
	var common, older []cas.Hash
	for id := range a.reach(path, theirs) {
		if inOurs[id] && a.history.hasFiles(id) {
			common, older = append(common, id), append(older, a.before(path, id)...)
		}
	}
	superseded := a.reach(path, older)
	common = slices.DeleteFunc(common, func(id cas.Hash) bool { return superseded[id] })
	slices.SortFunc(common, func(x, y cas.Hash) int { return bytes.Compare(x[:], y[:]) })
	return common
}
