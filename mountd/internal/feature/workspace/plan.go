package workspace

import (
	"context"
	"maps"
	"path"
	"slices"

	"harness/fs"
)

type verdict int

const (
	leave    verdict = iota // nothing is to be done or remembered
	agree                   // the guest's version is the new base, and the host needs no change
	bring                   // the host is to get the guest's version
	conflict                // both sides have changed
)

// A step is what a sync does about one path.
type step struct {
	base        record
	guest, host *file // host is nil where the guest has changed nothing
	verdict     verdict
}

// A plan has its steps sorted by path, so a folder comes before all that it holds.
type plan struct {
	steps  []*step
	byPath map[string]*step
}

// makePlan compares the three sides. It visits the host only where the guest has changed.
func makePlan(ctx context.Context, host, guest fs.Dir, base records) (*plan, error) {
	levels, err := scan(ctx, guest)
	if err != nil {
		return nil, err
	}
	p := &plan{byPath: map[string]*step{}}
	for name, r := range base {
		p.byPath[name] = &step{base: r, guest: &file{path: name}}
	}
	for _, f := range slices.Concat(levels...) {
		p.byPath[f.path] = &step{base: base[f.path], guest: f}
	}
	for _, name := range slices.Sorted(maps.Keys(p.byPath)) {
		p.steps = append(p.steps, p.byPath[name])
	}
	err = each(ctx, p.steps, func(ctx context.Context, _ int, s *step) (err error) {
		s.verdict, err = s.compare(ctx, host)
		return about(s.guest.path, err)
	})
	if err != nil {
		return nil, err
	}
	if err := p.spareFolders(ctx); err != nil {
		return nil, err
	}
	return p, p.requireFolders(ctx, host)
}

func (s *step) compare(ctx context.Context, host fs.Dir) (verdict, error) {
	s.guest.recall(s.base.Version, s.base.Guest)
	if same, err := s.guest.is(ctx, s.base.Version); same || err != nil {
		return agree, err
	}
	var err error
	if s.host, err = find(ctx, host, s.guest.path); err != nil {
		return leave, err
	}
	s.host.recall(s.base.Version, s.base.Host)
	if same, err := s.host.is(ctx, s.base.Version); same || err != nil {
		return bring, err
	}
	// Two folders differ only in their modes, and the host's stands.
	if same, err := s.host.equals(ctx, s.guest); same || err != nil || (s.host.isFolder() && s.guest.isFolder()) {
		return agree, err
	}
	return conflict, nil
}

// spareFolders keeps each folder that would go, but in which something stays.
func (p *plan) spareFolders(ctx context.Context) error {
	for _, s := range slices.Backward(p.steps) {
		if s.verdict != bring || !s.host.isFolder() || s.guest.isFolder() {
			continue
		}
		entries, err := s.host.node.(fs.Dir).List(ctx)
		if err != nil {
			return about(s.host.path, err)
		}
		if slices.ContainsFunc(entries, func(e fs.Entry) bool {
			child := p.byPath[path.Join(s.host.path, e.Name)]
			return child == nil || child.verdict != bring
		}) {
			s.spare()
		}
	}
	return nil
}

// spare gives up removing a folder. That loses nothing unless a file was to replace it.
func (s *step) spare() {
	if s.verdict = leave; s.guest.exists() {
		s.verdict = conflict
	}
}

// requireFolders makes a conflict of each file that has no folder on the host to go to.
func (p *plan) requireFolders(ctx context.Context, host fs.Dir) (err error) {
	for _, s := range p.steps {
		parent := p.byPath[path.Dir(s.guest.path)]
		if s.verdict != bring || !s.guest.exists() || parent == nil || parent.verdict == bring {
			continue
		}
		folder := parent.host
		if folder == nil {
			if folder, err = find(ctx, host, parent.guest.path); err != nil {
				return about(parent.guest.path, err)
			}
		}
		if !folder.isFolder() {
			s.verdict = conflict
		}
	}
	return nil
}

func (p *plan) result() Result {
	var r Result
	for _, s := range p.steps {
		switch {
		case s.verdict == conflict:
			r.Conflicts = append(r.Conflicts, s.guest.path)
		case s.verdict != bring:
		case !s.host.exists():
			r.Changes = append(r.Changes, Change{'A', s.guest.path})
		case !s.guest.exists():
			r.Changes = append(r.Changes, Change{'D', s.guest.path})
		default:
			r.Changes = append(r.Changes, Change{'M', s.guest.path})
		}
	}
	return r
}
