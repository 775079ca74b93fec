package mirror

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// A survey looks up paths in the guest's snapshot, and gives the plan a step for
// each that the rules do not leave out.
type survey struct {
	plan    *plan
	family  *family
	scan    *scan
	leftOut map[string]bool  // by the host's scan
	folders map[string]place // that have been visited, and the files above a visited path
	changed census           // of the files that the host has too
	// skipped has the paths that both sides once shared, and that are left out now.
	skipped map[string]bool
	since   map[string][]loggedEdit
	walked  map[string]bool
}

type place struct {
	file guestFile
	out  bool
}

func newSurvey(p *plan, f *family, s *scan, snapshot Snapshot) *survey {
	v := &survey{plan: p, family: f, scan: s, leftOut: map[string]bool{}, skipped: map[string]bool{}, walked: map[string]bool{},
		folders: map[string]place{".": {file: topOf(snapshot.Root())}}}
	for _, name := range s.leftOut {
		v.leftOut[strings.TrimSuffix(name, "/")] = true
	}
	return v
}

func (v *survey) folder(ctx context.Context, name string) (at place, err error) {
	at, ok := v.folders[name]
	if !ok {
		at, err = v.visit(ctx, name)
		v.folders[name] = at
	}
	return at, err
}

func (v *survey) visit(ctx context.Context, name string) (place, error) {
	if s := v.plan.byPath[name]; s != nil {
		return place{file: s.file}, nil
	}
	parent, err := v.folder(ctx, path.Dir(name))
	if err != nil {
		return parent, err
	}
	host, at := v.family.file(name).version, place{out: parent.out || v.leftOut[name]}
	if !at.out {
		if at.file, err = parent.file.find(ctx, path.Base(name)); err != nil {
			return at, about(name, err)
		}
		if at.out, err = v.excludes(name, host, at.file.shape()); err != nil {
			return at, err
		}
	}
	guest := at.file.shape()
	switch {
	case at.out && host.exists():
		v.skipped[name] = true
	case at.out || !host.exists() && !guest.exists() && !v.isOwed(name):
	default:
		v.plan.byPath[name] = &step{path: name, host: host, file: at.file, fromGuest: at.file.open, since: v.since[name]}
		for dir := path.Dir(name); dir != "." && v.plan.byPath[dir] == nil; dir = path.Dir(dir) {
			v.plan.byPath[dir] = &step{path: dir} // neither side has it
		}
		if host.exists() || !guest.exists() {
			return at, v.changed.add(name, guest.Size)
		}
		return at, v.scan.census.add(name, guest.Size)
	}
	return at, ctx.Err()
}

// isOwed reports whether there is an edit to replay on a path.
func (v *survey) isOwed(name string) bool {
	return slices.ContainsFunc(v.since[name], isReplayed)
}

func (v *survey) excludes(name string, host, guest version) (bool, error) {
	shared := host.exists() || v.isOwed(name)
	switch {
	case isDraft(path.Base(name)):
		return !guest.hasContent(), nil
	case guest.exists():
		return v.scan.filter.guestExcludes(name, guest.isFolder(), shared)
	case shared:
		return v.scan.filter.guestExcludes(name, host.isFolder(), true)
	}
	return false, nil
}

// walk visits the guest's paths that the host lacks or, with all, every path of both.
func (v *survey) walk(ctx context.Context, dir string, all bool) error {
	at, err := v.folder(ctx, dir)
	if err != nil || at.out || v.walked[dir] {
		return err
	}
	v.walked[dir] = true
	names, err := at.file.list(ctx)
	if err != nil {
		return about(dir, err)
	}
	known := v.family.children(dir)
	if all {
		names = slices.AppendSeq(names, maps.Keys(known))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !all && known[name].hasContent() {
			continue
		}
		at, err := v.visit(ctx, join(dir, name))
		if err == nil && !at.out && (at.file.folder() != nil || known[name].isFolder()) {
			err = v.walk(ctx, join(dir, name), all)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read gives each step the guest's version.
func (v *survey) read(ctx context.Context) error {
	return each(ctx, slices.Collect(maps.Values(v.plan.byPath)), func(ctx context.Context, s *step) (err error) {
		s.guest, err = s.file.version(ctx)
		return about(s.path, err)
	})
}
