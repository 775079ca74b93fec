package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// apply changes the host first. Whatever fails, the guest's mark and the state
// then say what was done.
func (r *run) apply(ctx context.Context, result Result) (Result, error) {
	p := r.plan
	toHost, toGuest := p.hostEdits(), p.guestEdits()
	if result.Committed = slices.ContainsFunc(p.steps, (*step).dropsGuestsWork); result.Committed {
		if err := r.pair.Guest.Commit(ctx); err != nil {
			return Result{}, err
		}
	}
	if err := errors.Join(r.guardRules(ctx, r.scan, toHost, p.content), p.stash(ctx)); err != nil {
		return Result{}, err
	}
	by := Author{By: r.pair.ID, Origin: r.guest.Origin(), TakesBack: slices.ContainsFunc(p.steps, (*step).takesBack), Overruled: p.overruled()}
	madeOnHost, err := r.writeHost(ctx, receipt{Author: by, Name: r.pair.Name, Family: r.pair.State.Family,
		Branch: r.project.branch(), Edits: toHost, Stack: undoBucket}, p.content)
	var madeInGuest []edit
	if err == nil {
		madeInGuest, err = r.writeGuest(ctx, toGuest)
	}
	result.Host, result.Guest = changesOf(madeOnHost), changesOf(madeInGuest)
	notOnHost, notInGuest := missed(toHost, madeOnHost), missed(toGuest, madeInGuest)
	if err == nil {
		result.Conflicts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(result.Conflicts, notOnHost, notInGuest))))
	}
	if r.options.OutOnly {
		return result, err
	}
	return result, errors.Join(err, r.advance(ctx, notOnHost, notInGuest))
}

// dropsGuestsWork reports whether the guest loses something that no edit of the user's has replaced.
func (s *step) dropsGuestsWork() bool {
	return s.changesGuest() && (s.verdict == won || s.guest.hasContent() && s.hasLogged(func(e loggedEdit) bool { return e.replayed && e.entry.TakesBack }))
}

func (p *plan) overruled() map[string]version {
	bases := map[string]version{}
	for _, s := range p.steps {
		if at := slices.IndexFunc(s.since, isReplayed); at >= 0 && s.verdict == won && s.changesHost() {
			bases[s.path] = s.since[at].From
		}
	}
	return bases
}

func (s *step) takesBack() bool {
	return s.changesHost() && s.hasLogged(func(e loggedEdit) bool { return !e.replayed && !e.entry.Undoes })
}

func (r *run) writeGuest(ctx context.Context, edits []edit) ([]edit, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	root, err := r.pair.Guest.Live(ctx)
	if err != nil {
		return nil, err
	}
	b := newBatch(rand.Text(), edits, r.plan.content)
	err = b.run(ctx, guestWriter{root}, func(*write) {})
	return b.outcome(), err
}

// advance marks the guest, and keeps the snapshot to compare the next one with.
func (r *run) advance(ctx context.Context, notOnHost, notInGuest []string) error {
	unequal := slices.AppendSeq(slices.Clone(notOnHost), maps.Keys(r.skipped))
	behind := slices.AppendSeq(slices.Clone(notInGuest), maps.Keys(r.skipped))
	for _, s := range r.plan.steps {
		// The sync that writes to the host must still know what it takes back.
		postponed := s.hostSpared && s.goal != s.host && !s.hasLogged(isReplayed)
		if s.isOpen() || s.guestSpared || postponed {
			behind = append(behind, s.path)
		}
		host := s.host
		if s.changesHost() {
			host = s.goal
		}
		if host != s.guest {
			unequal = append(unequal, s.path)
		}
	}
	next := position{Behind: map[string]uint64{}}
	for _, name := range behind {
		if len(r.since[name]) > 0 {
			next.Behind[name] = r.position.at(name)
		}
	}
	err := r.view(func(tx *bolt.Tx) error {
		next.Seq = familyIn(tx, r.pair.State.Family).log.Sequence()
		return nil
	})
	if err == nil && (!r.isMarked || !next.equals(r.position)) {
		err = r.mark(ctx, r.pair, next)
	}
	// Or a crash could leave State.Mark to vouch for files that were lost, or keep
	// the first files, which writing the later ones has made durable, without the mark.
	if err == nil && (!r.isMarked || len(r.plan.guestEdits()) > 1) {
		err = flush(ctx, r.pair.Guest)
	}
	if err != nil {
		return err
	}
	state := &r.pair.State
	name, err := r.guest.Keep()
	if err == nil {
		slices.Sort(unequal)
		state.Snapshot, state.Seq, state.Unequal, state.Rules = name, next.Seq, slices.Compact(unequal), r.rules
		state.Branch, state.Time = r.project.branch(), r.started
	}
	return err
}

func flush(ctx context.Context, guest Guest) error {
	snapshot, err := guest.Snapshot(ctx)
	if err == nil {
		snapshot.Close()
	}
	return err
}
