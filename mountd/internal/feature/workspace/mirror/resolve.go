package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"path"
	"slices"

	"harness/mountd/internal/textmerge"
)

// resolve finds the goal of one step, without a look at the others.
func (p *plan) resolve(ctx context.Context, s *step) (err error) {
	if isDraft(path.Base(s.path)) {
		return nil // a killed sync left it, and it goes
	}
	goal, clean, err := p.replay(ctx, s)
	if err != nil {
		return err
	}
	// Whatever happened on the host meanwhile, it is back at what the guest was given.
	if !clean && s.host == s.since[0].From {
		goal, clean = s.guest, true
	}
	s.goal = goal
	if clean && goal.hasContent() {
		s.fromGoal = p.find(ctx, s, goal)
		clean = s.fromGoal != nil
	}
	if !clean {
		p.clash(s)
	}
	return ctx.Err()
}

// replay applies to the guest's file the edits that it has not seen.
func (p *plan) replay(ctx context.Context, s *step) (goal version, clean bool, err error) {
	goal = s.guest
	if goal == s.host {
		return goal, true, nil
	}
	for _, e := range s.unseen() {
		if goal, clean, err = p.merge(ctx, s, e.From, goal, e.To); !clean || err != nil {
			return goal, false, err
		}
	}
	return goal, true, nil
}

// unseen joins the edits to replay wherever one follows on another.
func (s *step) unseen() (edits []edit) {
	for _, e := range s.since {
		last := len(edits) - 1
		switch {
		case e.To == s.guest:
			edits = nil // a sync that was killed gave it this, but not the mark
		case !e.replayed:
		case last >= 0 && edits[last].To == e.From:
			edits[last].To = e.To
		default:
			edits = append(edits, e.edit)
		}
	}
	return slices.DeleteFunc(edits, func(e edit) bool { return e.From == e.To })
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
	return merged, true, p.objects.stash(ctx, merged, fromBytes(text), p.room)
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
	for root := range p.older {
		if from := sourceIn(root, s.path); from.verified(ctx, v, nil) == nil {
			return from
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
				_ = p.objects.stash(ctx, v, from, p.room)
			}
		}
		return nil
	})
}
