package mirror

import (
	"context"
	"slices"
)

// requireFolders gives everything that stays a folder to be in.
func (p *plan) requireFolders() {
	for _, s := range slices.Backward(p.steps) {
		parent := s.parent
		switch {
		case parent == nil || parent.goal.isFolder() || parent.verdict == conflict || parent.verdict == won:
		case !s.isOpen() && !s.goal.exists():
		case parent.goal.exists():
			p.clash(parent)
		case s.isOpen():
			parent.verdict = waiting
		case parent.host.isFolder():
			parent.verdict, parent.goal = agreed, parent.host
		case parent.guest.isFolder():
			parent.verdict, parent.goal = agreed, parent.guest
		default: // a checkout brings back a file of the user's that neither side has
			parent.verdict, parent.goal = agreed, plainFolder()
		}
	}
}

// passDown treats all in a folder as one, if the other side has a file in its place.
func (p *plan) passDown() {
	blocked := map[*step]bool{}
	for _, s := range p.steps {
		switch {
		case s.parent == nil:
		case s.parent.verdict == conflict || blocked[s.parent]:
			s.verdict, blocked[s] = waiting, true
		case s.parent.verdict == won:
			p.clash(s)
		}
	}
}

// A side is one end of the steps.
type side struct {
	has     func(*step) version
	changes func(*step) bool
	spare   func(*step)
	list    func(*step) ([]string, error)
}

func (p *plan) hostSide() side {
	return side{
		has: func(s *step) version { return s.host }, changes: (*step).changesHost, spare: func(s *step) { s.hostSpared = true },
		list: func(s *step) ([]string, error) {
			names, err := p.host.list(s.path)
			if isAbsent(err) {
				return nil, nil
			}
			return names, err
		},
	}
}

func guestSide(ctx context.Context) side {
	return side{
		has: func(s *step) version { return s.guest }, changes: (*step).changesGuest, spare: func(s *step) { s.guestSpared = true },
		list: func(s *step) ([]string, error) { return s.file.list(ctx) },
	}
}

// spareFolders keeps each folder that would go, but in which something stays, such
// as an ignored file. That is a conflict only if a file was to take its place.
func (p *plan) spareFolders(sides ...side) error {
	for _, on := range sides {
		for _, s := range slices.Backward(p.steps) {
			if !on.changes(s) || !on.has(s).isFolder() || s.goal.isFolder() {
				continue
			}
			names, err := on.list(s)
			if err != nil {
				return about(s.path, err)
			}
			stays := func(name string) bool {
				child := p.byPath[join(s.path, name)]
				return child == nil || !on.changes(child)
			}
			switch {
			case !slices.ContainsFunc(names, stays):
			case s.goal.exists():
				s.verdict = conflict
			default:
				on.spare(s)
			}
		}
	}
	p.passDown()
	return nil
}
