package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"path"

	"harness/fs"
	"harness/mountd/internal/textmerge"
)

// resolve finds the goal of one step, without a look at the others.
func (p *plan) resolve(ctx context.Context, s *step) (err error) {
	if isDraft(path.Base(s.path)) {
		return nil // a killed sync left it, and it goes
	}
	goal, clean, err := p.replay(ctx, s, isReplayed)
	if !clean && err == nil {
		// A sync that was killed may have given the guest a merge, but not the mark.
		goal, clean, err = p.replay(ctx, s, func(loggedEdit) bool { return true })
	}
	if err != nil {
		return err
	}
	if clean && goal.hasContent() {
		s.fromGoal = p.find(ctx, s, goal)
		clean = s.fromGoal != nil
	}
	switch {
	case clean:
		s.goal = goal
	case s.host == s.guest || s.host == s.since[0].From: // the host is back at what the guest was given
		s.goal, s.fromGoal = s.guest, s.fromGuest
	default:
		p.clash(s)
	}
	return ctx.Err()
}

// replay applies to the guest's file the edits that it has not seen. It starts
// after the last one that is telling, and whose outcome the guest has.
func (p *plan) replay(ctx context.Context, s *step, telling func(loggedEdit) bool) (goal version, clean bool, err error) {
	var edits []edit
	for _, e := range s.since {
		last := len(edits) - 1
		switch {
		case e.To == s.guest && telling(e):
			edits = nil
			continue
		case !e.replayed:
			continue
		case last >= 0 && edits[last].To == e.From:
			edits[last].To = e.To
		default:
			edits = append(edits, e.edit)
		}
		if base, ok := e.unsyncedBase(ctx); ok {
			edits[len(edits)-1].From = base
		}
	}
	goal = s.guest
	for _, e := range edits {
		if goal, clean, err = p.merge(ctx, s, e.From, goal, e.To); !clean || err != nil {
			return goal, false, err
		}
	}
	return goal, true, nil
}

// unsyncedBase returns the version that the guest and the edit's author both
// started from, if the host never had it.
func (e loggedEdit) unsyncedBase(ctx context.Context) (base version, ok bool) {
	if e.common == nil {
		return base, false
	}
	file, err := topOf(e.common).find(ctx, e.Path)
	if size := file.shape().Size; err != nil || size < 0 || size > maxBytes {
		return base, false
	}
	base, err = file.version(ctx)
	return base, err == nil && base != e.synced
}

// merge takes to the guest's version what the host did to base.
func (p *plan) merge(ctx context.Context, s *step, base, guest, host version) (merged version, clean bool, err error) {
	switch {
	case guest == base || guest == host:
		return host, true, nil
	case host == base:
		return guest, true, nil
	case guest.isFolder() && host.isFolder():
		return host, true, nil
	case guest.isRegular() && host.isRegular():
		return p.mergeFiles(ctx, s, base, guest, host)
	case guest.exists() && host.exists():
		return version{}, false, nil
	}
	// One side has deleted it.
	kept := guest
	if host.exists() {
		kept = host
	}
	switch {
	case kept.isFolder() && base.isFolder():
		return version{}, true, nil // it comes back if anything in it stays
	case kept.isFolder() || base.isFolder():
		return kept, true, nil // both did, and one has put another thing there
	}
	return version{}, false, nil
}

func (p *plan) mergeFiles(ctx context.Context, s *step, base, guest, host version) (merged version, clean bool, err error) {
	switch {
	case guest.sameContent(base) || guest.sameContent(host):
		merged = host
	case host.sameContent(base):
		merged = guest
	default:
		if merged, clean, err = p.mergeText(ctx, s, base, guest, host); !clean || err != nil {
			return merged, false, err
		}
	}
	merged.Mode = host.Mode
	if host.Mode == base.Mode {
		merged.Mode = guest.Mode
	}
	return merged, true, nil
}

func (p *plan) mergeText(ctx context.Context, s *step, base, guest, host version) (merged version, clean bool, err error) {
	var texts [3][]byte
	for i, v := range []version{base, guest, host} {
		if !v.isMergeable() {
			return merged, false, nil
		}
		from := p.find(ctx, s, v)
		if from == nil {
			return merged, false, nil
		}
		if texts[i], err = from.bytes(ctx, v); errors.Is(err, errChanged) {
			return merged, false, nil
		} else if err != nil {
			return merged, false, err
		}
	}
	text, clean, err := textmerge.Merge(ctx, texts[0], texts[1], texts[2])
	if !clean || err != nil {
		return merged, false, err
	}
	merged = version{host.Mode, int64(len(text)), sha256.Sum256(text)}
	return merged, true, p.objects.stash(ctx, merged, fromBytes(text), p.homeRoom)
}

// find returns where a version's content can be read, or nil.
func (p *plan) find(ctx context.Context, s *step, v version) source {
	switch {
	case v.sameContent(s.guest):
		return s.fromGuest
	case v.sameContent(s.host):
		return p.host.source(s.path, v)
	case p.objects.has(ctx, v):
		return p.objects.source(v)
	}
	has := func(root fs.Dir) bool { return root != nil && sourceIn(root, s.path).verified(ctx, v, nil) == nil }
	for _, e := range s.since {
		if has(e.common) {
			return sourceIn(e.common, s.path)
		}
	}
	for root := range p.older {
		if has(root) {
			return sourceIn(root, s.path)
		}
	}
	return nil
}

// stash stores the texts that a later merge may start from: after a checkout, in
// a fork, or in an undo. One that is missing then only makes a conflict.
func (p *plan) stash(ctx context.Context) error {
	return each(ctx, p.steps, func(ctx context.Context, s *step) error {
		var versions []version
		if last := len(s.since) - 1; last >= 0 {
			versions = append(versions, s.since[last].From)
		}
		if s.host != s.guest {
			versions = append(versions, s.host)
		}
		if s.changesHost() {
			versions = append(versions, s.goal)
		}
		for _, v := range versions {
			if !v.isMergeable() {
				continue
			}
			if from := p.find(ctx, s, v); from != nil {
				_ = p.objects.stash(ctx, v, from, p.homeRoom)
			}
		}
		return nil
	})
}
