package mirror

import (
	"context"
	"maps"
	"path"
	"slices"

	"harness/fs"
	"harness/mountd/internal/ignore"
)

// A step is what a sync does about one path.
type step struct {
	path        string
	parent      *step
	host, guest version
	file        guestFile // in the snapshot
	fromGuest   source    // the content of guest

	// since has the host's edits after the guest's position, oldest first.
	since []loggedEdit

	goal     version // what both sides are to have
	fromGoal source
	verdict  verdict
	// A side that is spared keeps what it has, though the other gets the goal.
	hostSpared, guestSpared bool
}

type verdict int

const (
	agreed   verdict = iota
	won              // a conflict, which the plan's winner has settled
	conflict         // neither side changes
	waiting          // nor here, because of a conflict above or below
)

func (s *step) isOpen() bool       { return s.verdict == conflict || s.verdict == waiting }
func (s *step) changesHost() bool  { return !s.isOpen() && !s.hostSpared && s.goal != s.host }
func (s *step) changesGuest() bool { return !s.isOpen() && !s.guestSpared && s.goal != s.guest }

// hasLogged reports whether any edit that the guest has not seen is such.
func (s *step) hasLogged(such func(loggedEdit) bool) bool { return slices.ContainsFunc(s.since, such) }

// A plan has a step for each path that may differ, and for the folders above it.
type plan struct {
	*site
	winner Side
	winsAt []string // nothing for everywhere
	// older yields copies of the folder that may hold a file's earlier content.
	older func(yield func(fs.Dir) bool)

	byPath map[string]*step
	steps  []*step // sorted by path, so a folder comes before all that it holds
	held   []Held
}

func (at *site) newPlan(winner Side) *plan {
	return &plan{site: at, winner: winner, byPath: map[string]*step{}, older: func(func(fs.Dir) bool) {}}
}

// decide gives each step its goal and its verdict.
func (p *plan) decide(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(p.byPath)) {
		s := p.byPath[name]
		s.parent = p.byPath[path.Dir(name)]
		p.steps = append(p.steps, s)
	}
	err := each(ctx, p.steps, func(ctx context.Context, s *step) error { return about(s.path, p.resolve(ctx, s)) })
	if err != nil {
		return err
	}
	p.requireFolders()
	p.passDown()
	p.holdBack()
	return nil
}

// clash gives a step to the winner, or else makes it a conflict.
func (p *plan) clash(s *step) {
	winner := p.winner
	if len(p.winsAt) > 0 && !slices.ContainsFunc(p.winsAt, func(dir string) bool { return ignore.Within(s.path, dir) }) {
		winner = Neither
	}
	switch winner {
	case HostSide:
		s.verdict, s.goal, s.fromGoal = won, s.host, p.host.source(s.path, s.host)
	case GuestSide:
		s.verdict, s.goal, s.fromGoal = won, s.guest, s.fromGuest
	default:
		s.verdict = conflict
	}
}

func (p *plan) hostEdits() (edits []edit) {
	for _, s := range p.steps {
		if s.changesHost() {
			edits = append(edits, edit{s.path, s.host, s.goal})
		}
	}
	return edits
}

func (p *plan) guestEdits() (edits []edit) {
	for _, s := range p.steps {
		if s.changesGuest() {
			edits = append(edits, edit{s.path, s.guest, s.goal})
		}
	}
	return edits
}

func (p *plan) content(e edit) source { return p.byPath[e.Path].fromGoal }

func (p *plan) result() Result {
	r := Result{Host: changesOf(p.hostEdits()), Guest: changesOf(p.guestEdits()), Held: p.held}
	for _, s := range p.steps {
		if s.verdict == conflict {
			r.Conflicts = append(r.Conflicts, s.path)
		}
	}
	return r
}

// missed returns the paths of the planned edits that were not made, because the
// file changed again meanwhile.
func missed(planned, made []edit) (paths []string) {
	done := map[edit]bool{}
	for _, e := range made {
		done[e] = true
	}
	for _, e := range planned {
		if !done[e] {
			paths = append(paths, e.Path)
		}
	}
	return paths
}
