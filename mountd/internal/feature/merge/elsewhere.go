package merge

import (
	"slices"
	"strings"

	"harness/cas"
)

const maxElsewhere = 100

// findElsewhere notes what their side has changed outside the paths, each path since its own bases.
func (p *planner) findElsewhere() error {
	found, bordersOf := pathSet{}, map[cas.Hash]pathSet{}
	for border := range p.ancestry.borders {
		if p.scope.Has(border) {
			continue
		}
		for _, base := range p.ancestry.bases(border, []cas.Hash{p.ours}, []cas.Hash{p.theirs}) {
			if bordersOf[base] == nil {
				bordersOf[base] = pathSet{}
			}
			bordersOf[base][border] = true
		}
		if err := p.ctx.Err(); err != nil {
			return err
		}
	}
	for base, borders := range bordersOf {
		// What is too much to compare out there must not keep the paths from being merged.
		all, _ := p.history.changes(p.ctx, base, p.theirs)
		for _, each := range all {
			if !p.scope.Has(each.Path) && !isSyncMark(each.Path) && borders[p.ancestry.borders.nearest(each.Path)] {
				found[p.summarize(each.Path)] = true
			}
		}
	}
	p.elsewhere = found.sorted()[:min(len(found), maxElsewhere)]
	return p.ctx.Err()
}

// summarize cuts a path to two steps, unless that would hold what is merged.
func (p *planner) summarize(name string) string {
	steps := strings.SplitN(name, "/", 4)
	top := strings.Join(steps[:min(len(steps), 3)], "/")
	if slices.ContainsFunc(p.scope.Paths, func(merged string) bool { return strings.HasPrefix(merged, top+"/") }) {
		return name
	}
	return top
}
