package merge

import (
	"path"

	"harness/cas"
	"harness/mountd/internal/entry"
)

// A place is one path, on the disks of any commits.
type place struct {
	parent   *place
	path     string
	versions map[cas.Hash]version
}

func (at *place) child(name string) *place { return &place{parent: at, path: path.Join(at.path, name)} }

// versionIn returns what a commit has at a place.
func (p *planner) versionIn(id cas.Hash, at *place) version {
	v, known := at.versions[id]
	if known || p.err != nil {
		return v
	}
	var found entry.Entry
	var err error
	if at.parent == nil {
		if root, err := p.history.files(id); p.ok(err) {
			found, err = entry.Find(p.ctx, root, "/")
			p.ok(err)
		}
	} else if folder := p.versionIn(id, at.parent); folder.isFolder() {
		found, err = folder.content.Below(p.ctx, path.Base(at.path))
		p.ok(err)
	}
	if at.versions == nil {
		at.versions = map[cas.Hash]version{}
	}
	at.versions[id] = versionOf(found, p.limits.read)
	return at.versions[id]
}

// maxCrossings bounds how far back baseAt follows merges that went both ways at once.
const maxCrossings = 8

// baseAt returns the version that both sides started from. Several bases are
// merged with each other first. If they conflict, it is not known.
func (p *planner) baseAt(at *place, bases []cas.Hash, crossings int) (base version, known bool) {
	if len(bases) == 0 || crossings > maxCrossings || !p.ok(p.ctx.Err()) {
		return version{}, false
	}
	base = p.versionIn(bases[0], at)
	for i := 1; i < len(bases); i++ {
		other := p.versionIn(bases[i], at)
		if !base.isFolder() && p.untouched(base, other) {
			continue
		}
		older, known := p.baseAt(at, p.ancestry.bases(at.path, bases[:i], bases[i:i+1]), crossings+1)
		var conflict string
		if base, conflict = p.combine(older, base, other); !known || conflict != "" {
			return version{}, false
		}
	}
	return base, true
}

// names lists a folder, and nothing for anything else.
func (p *planner) names(v version) (names []string) {
	if !v.exists() {
		return nil
	}
	entries, err := v.content.List(p.ctx)
	p.ok(err)
	for _, each := range entries {
		names = append(names, each.Name)
	}
	return names
}
