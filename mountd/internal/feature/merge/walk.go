package merge

import (
	"maps"
	"slices"

	"harness/mountd/internal/feature/diff"
)

// A mark is how far a plan had come, so that what follows can be taken back.
type mark struct{ steps, conflicts int }

func (p *planner) mark() mark { return mark{len(p.steps), len(p.conflicts)} }

// visit plans a path and all below it. It returns 1 if the path comes to exist,
// -1 if it goes, and else 0.
func (p *planner) visit(c *change, at *place) int {
	ours, theirs := p.versionIn(p.ours, at), p.versionIn(p.theirs, at)
	switch {
	case !p.ok(p.ctx.Err()):
		return 0
	case c.isGit:
		return p.visitGitFolder(at)
	case c.itself && theirs.isSpecial():
		p.ok(p.leaveOut(at.path))
		return 0
	}
	start, want, conflict := p.mark(), ours, ""
	if c.itself {
		want, conflict = p.wanted(at)
	}
	bothFolders := ours.isFolder() && theirs.isFolder()
	if conflict != "" && !bothFolders {
		return p.conflict(start, at, conflict)
	}
	grown := 0
	for _, name := range slices.Sorted(maps.Keys(c.below)) {
		grown += p.visit(c.below[name], at.child(name))
	}
	switch busy := p.mark() != start; {
	case bothFolders && busy && p.bothChangedRepository(at):
		return p.conflict(start, at, bothInGit)
	case bothFolders:
		if conflict != "" {
			want = p.settleFolder(at, conflict)
		}
	case ours.isFolder():
		emptied := len(p.names(ours))+grown == 0
		switch {
		case !emptied && want.exists() && !want.isFolder():
			return p.conflict(start, at, otherType)
		case !emptied:
			want = ours
		case grown < 0 && want.isFolder():
			want = version{} // it held only what their side has deleted
		}
	case want.exists() && !want.isFolder() && busy:
		return p.conflict(start, at, otherType)
	case !want.exists() && grown > 0:
		want = theirs // deleted here, but their side has put new files in it
	}
	return p.addStep(start, step{at.path, ours, want})
}

// wanted merges a path, less what is below it.
func (p *planner) wanted(at *place) (_ version, conflict string) {
	ours, theirs := p.versionIn(p.ours, at), p.versionIn(p.theirs, at)
	base, known := p.baseAt(at, p.basesOf(at.path), 0)
	want, conflict := p.combine(base, ours, theirs)
	if !known && (conflict != "" || ours.kind() != theirs.kind()) {
		return ours, crossed
	}
	return want, conflict
}

// addStep puts a step before or after those below it, which begin at start.
func (p *planner) addStep(start mark, s step) int {
	switch {
	case s.was == s.now:
	case s.now.isFolder():
		p.steps = slices.Insert(p.steps, start.steps, s)
	default:
		p.steps = append(p.steps, s)
	}
	switch {
	case s.now.exists() == s.was.exists():
		return 0
	case s.now.exists():
		return 1
	}
	return -1
}

// conflict takes back what was planned below a path, and settles or reports it as a whole.
func (p *planner) conflict(start mark, at *place, reason string) int {
	p.steps, p.conflicts = p.steps[:start.steps], p.conflicts[:start.conflicts]
	switch p.settle {
	case Theirs:
		grown := p.takeTheirs(at)
		if !slices.ContainsFunc(p.steps[start.steps:], step.changesGitFolder) {
			return grown
		}
		p.steps, p.conflicts = p.steps[:start.steps], append(p.conflicts, Conflict{at.path, holdsGit})
	case Neither:
		p.conflicts = append(p.conflicts, Conflict{at.path, reason})
	}
	return 0
}

// settleFolder is conflict for a folder's own mode, which does not hold up its entries.
func (p *planner) settleFolder(at *place, reason string) version {
	ours := p.versionIn(p.ours, at)
	switch p.settle {
	case Theirs:
		want, _ := p.combine(ours, ours, p.versionIn(p.theirs, at))
		return want
	case Neither:
		p.conflicts = append(p.conflicts, Conflict{at.path, reason})
	}
	return ours
}

// takeTheirs makes a path and all below it what their side has. It returns what visit does.
func (p *planner) takeTheirs(at *place) int {
	ours, theirs := p.versionIn(p.ours, at), p.versionIn(p.theirs, at)
	if !p.ok(p.ctx.Err()) || !p.ok(p.limits.keepPath(at.path)) || !p.leadsIntoScope(at.path) {
		return 0
	}
	if theirs.isSpecial() {
		p.ok(p.leaveOut(at.path))
		theirs = version{}
	}
	start := p.mark()
	names := slices.Concat(p.names(ours), p.names(theirs))
	slices.SortFunc(names, headLast)
	for _, name := range slices.Compact(names) {
		p.takeTheirs(at.child(name))
	}
	want, _ := p.combine(ours, ours, theirs)
	return p.addStep(start, step{at.path, ours, want})
}

func (p *planner) leadsIntoScope(name string) bool {
	return p.paths.nearest(name) != "" || slices.ContainsFunc(p.scope.Paths, func(top string) bool { return diff.Within(top, name) })
}
