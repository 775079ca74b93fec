package merge

import (
	"context"
	"maps"
	"path"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/entry"
	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/ignore"
)

// A plan is what a merge will do.
type plan struct {
	steps     []step // a folder is made before its entries, and removed after them
	conflicts []Conflict
	leftOut   pathSet
	paths     pathSet    // that were asked for
	elsewhere []string   // see Result
	changed   []string   // on their side, in those paths
	bases     []cas.Hash // that those changes start from
}

// A step changes one path.
type step struct {
	path     string
	was, now version
}

// part returns what the plan takes in.
func (p *plan) part() part {
	except := maps.Clone(p.leftOut)
	for _, conflict := range p.conflicts {
		except[conflict.Path] = true
	}
	return part{p.paths, except}
}

// takesAnything is true also of changes that are here already, or settled as ours.
func (p *plan) takesAnything() bool {
	return len(p.steps) > 0 || slices.ContainsFunc(p.changed, p.part().covers)
}

// A planner reads commits, and changes nothing.
type planner struct {
	plan
	combiner
	history      history
	ours, theirs cas.Hash
	settle       Side
	limits       limits

	scope    *diff.Scope
	ancestry *ancestry
	basesAt  map[string][]cas.Hash // by border
	root     *change
	// changedHere holds the folders in which our side differs from a base.
	changedHere map[cas.Hash]pathSet
}

// A change is a path that differs between a base and their side, or leads to one that does.
type change struct {
	itself bool
	// isGit marks a git folder, whose own changes are not listed.
	isGit bool
	below map[string]*change
}

func makePlan(ctx context.Context, h history, ours, theirs cas.Hash, options Options, limits limits) (_ *plan, err error) {
	p := &planner{plan: plan{leftOut: pathSet{}, paths: pathSet{}}, combiner: combiner{ctx: ctx, text: limits.text},
		history: h, ours: ours, theirs: theirs, settle: options.Settle, limits: limits,
		basesAt: map[string][]cas.Hash{}, root: &change{}, changedHere: map[cas.Hash]pathSet{}}
	if p.ancestry, err = readAncestry(ctx, h, limits, ours, theirs); err != nil {
		return nil, err
	}
	if err := p.openScope(options.Selection); err != nil {
		return nil, err
	}
	defer p.scope.Close()
	if err := p.findChanges(); err != nil {
		return nil, err
	}
	if len(options.Paths) == 0 {
		if err := p.findElsewhere(); err != nil {
			return nil, err
		}
	}
	p.visit(p.root, &place{path: "/"})
	return new(p.plan), p.err
}

func (p *planner) openScope(selection diff.Selection) error {
	// A path that both sides have deleted is no slip.
	disks := []cas.Hash{p.ours, p.theirs}
	disks = append(disks, p.ancestry.bases("/", disks[:1], disks[1:])...)
	roots := make([]fs.Dir, len(disks))
	var err error
	for i, id := range disks {
		if roots[i], err = p.history.files(id); err != nil {
			return err
		}
	}
	selection.Also = roots[2:]
	if p.scope, err = diff.NewScope(p.ctx, roots[0], roots[1], selection); err != nil {
		return err
	}
	if len(p.scope.Paths) == 0 {
		start := p.scope.Start
		usual, err := entry.Find(p.ctx, roots[0], start)
		if err == nil && !usual.IsFolder() {
			usual, err = entry.Find(p.ctx, roots[1], start)
		}
		if err != nil {
			return err
		}
		if start == "/" || !usual.IsFolder() {
			return fs.Errorf(syscall.ENOENT, "neither side has a folder %s, and commands start in %.200q; name the paths to merge", diff.Workspace, start)
		}
		p.scope.Paths = []string{start}
	}
	for _, name := range p.scope.Paths {
		p.paths[name] = true
	}
	return p.scope.RefuseGitFolders()
}

// findChanges lists what their side has changed, each path since its own bases.
func (p *planner) findChanges() error {
	borders := maps.Clone(p.ancestry.borders)
	maps.DeleteFunc(borders, func(border string, _ bool) bool { return !p.scope.Has(border) })
	for name := range p.paths {
		borders[p.ancestry.borders.nearest(name)] = true
	}
	var starts []cas.Hash
	for _, border := range borders.sorted() {
		bases := p.ancestry.bases(border, []cas.Hash{p.ours}, []cas.Hash{p.theirs})
		if len(bases) == 0 {
			return fs.Errorf(syscall.EINVAL, "the two sides have no commit in common, or it was dropped; "+
				"merge a branch or a fork of this sandbox, or copy the files with cp")
		}
		p.basesAt[border] = bases
		for _, base := range bases {
			if !slices.Contains(starts, base) {
				starts = append(starts, base)
			}
		}
		if err := p.ctx.Err(); err != nil {
			return err
		}
	}
	for _, base := range starts {
		if err := p.addChangesSince(base); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) basesOf(name string) []cas.Hash { return p.basesAt[p.ancestry.borders.nearest(name)] }

func (p *planner) addChangesSince(base cas.Hash) error {
	all, err := p.history.changes(p.ctx, base, p.theirs)
	if err != nil {
		return err
	}
	before := len(p.changed)
	for _, each := range all {
		name := each.Path
		if p.paths.nearest(name) == "" || isSyncMark(name) || !slices.Contains(p.basesOf(name), base) {
			continue
		}
		top, err := p.scope.LeftOut(p.ctx, name)
		switch {
		case err != nil:
		case top == "":
			err = p.addChange(name, false)
		case ignore.IsGitName(path.Base(top)):
			err = p.addChange(top, true)
		default:
			err = p.leaveOut(top)
		}
		if err != nil {
			return err
		}
	}
	if len(p.changed) > before {
		p.bases = append(p.bases, base)
	}
	return nil
}

func (p *planner) addChange(name string, isGit bool) error {
	at := p.root
	for step := range diff.Steps(name) {
		next := at.below[path.Base(step)]
		if next == nil {
			if err := p.limits.keepPath(step); err != nil {
				return err
			}
			if at.below == nil {
				at.below = map[string]*change{}
			}
			next = &change{}
			at.below[path.Base(step)] = next
		}
		at = next
	}
	if !at.itself {
		p.changed = append(p.changed, name)
	}
	at.itself, at.isGit = true, isGit
	return nil
}

func (p *planner) leaveOut(name string) error {
	if p.leftOut[name] {
		return nil
	}
	p.leftOut[name] = true
	return p.limits.keepPath(name)
}
