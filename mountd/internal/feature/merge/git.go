package merge

import (
	"path"
	"slices"
	"strings"

	"harness/cas"
	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/ignore"
)

// The files of a git folder make sense only together, so no merge mixes those of two sides.

// visitGitFolder leaves a .git alone, unless it is a repository that only their side has made.
func (p *planner) visitGitFolder(at *place) int {
	hasRepository := func(id cas.Hash) bool {
		v := p.versionIn(id, at)
		return v.exists() && (!v.isFolder() || p.versionIn(id, at.child("HEAD")).exists())
	}
	if p.looksLikeRepository(p.theirs, at) && !hasRepository(p.ours) && !slices.ContainsFunc(p.basesOf(at.path), hasRepository) {
		return p.takeTheirs(at)
	}
	p.ok(p.leaveOut(at.path))
	return 0
}

func (s step) changesGitFolder() bool { return s.was.exists() && ignore.InGitFolder(s.path) }

// headLast orders names so that a git folder whose copying was cut short has no HEAD.
// It is then no repository, and the next merge completes it.
func headLast(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == "HEAD":
		return 1
	case b == "HEAD":
		return -1
	}
	return strings.Compare(a, b)
}

func (p *planner) looksLikeRepository(id cas.Hash, at *place) bool {
	return p.versionIn(id, at.child("HEAD")).exists() &&
		p.versionIn(id, at.child("objects")).isFolder() && p.versionIn(id, at.child("refs")).isFolder()
}

// bothChangedRepository reports whether a folder in which their side has made changes
// is a git folder of another name, such as a bare repository, and ours has made some too.
func (p *planner) bothChangedRepository(at *place) bool {
	if !p.looksLikeRepository(p.ours, at) {
		return false
	}
	return slices.ContainsFunc(p.basesOf(at.path), func(base cas.Hash) bool { return p.foldersChangedHere(base)[at.path] })
}

func (p *planner) foldersChangedHere(base cas.Hash) pathSet {
	if p.changedHere[base] == nil {
		changes, err := p.history.changes(p.ctx, base, p.ours)
		p.ok(err)
		folders := pathSet{}
		for _, each := range changes {
			for step := range diff.Steps(path.Dir(each.Path)) {
				folders[step] = true
			}
		}
		p.changedHere[base] = folders
	}
	return p.changedHere[base]
}
