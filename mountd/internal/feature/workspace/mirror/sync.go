package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
	"harness/mountd/internal/ignore"
)

// A run is one sync.
type run struct {
	*site
	pair    *Pair
	options Options
	started time.Time

	scan  *scan
	rules [sha256.Size]byte
	guest look

	position position // the guest's
	isMarked bool
	since    map[string][]loggedEdit // the edits after the position, by path
	skipped  map[string]bool
	plan     *plan
}

// A look is a snapshot, and how it differs from the last one.
type look struct {
	Snapshot
	before  fs.Dir // nil if that is not known
	changed []string
}

func lookAt(ctx context.Context, guest Guest, last string) (l look, err error) {
	if l.Snapshot, err = guest.Snapshot(ctx); err != nil || last == "" {
		return l, err
	}
	if before, changed, err := l.Since(ctx, last); err == nil {
		l.before, l.changed = before, changed
	}
	return l, nil
}

// Sync gives each side what the other has changed. Conflicts are left alone, and
// are no error. It brings pair.State up to date, which the caller must store,
// also after an error.
func (all *Ledgers) Sync(ctx context.Context, pair *Pair, options Options) (result Result, err error) {
	r := &run{pair: pair, options: options, started: time.Now()}
	// The two sides are read at the same time.
	last := pair.State.Snapshot
	guest := sync.OnceValues(func() (look, error) { return lookAt(ctx, pair.Guest, last) })
	go guest() //nolint:errcheck // later calls return the same
	defer func() {
		if l, err := guest(); err == nil {
			l.Close()
		}
	}()
	if r.site, err = all.visit(ctx, pair.Folder); err != nil {
		return result, err
	}
	defer r.close()
	var refusal error
	if !options.Force {
		refusal = r.checkBranch(pair.State.Branch)
	}
	if refusal != nil && !options.DryRun {
		return result, refusal
	}
	if err := r.scanHost(ctx); err != nil {
		return result, err
	}
	if r.guest, err = guest(); err != nil {
		return result, err
	}
	if err := r.makePlan(ctx); err != nil {
		return result, err
	}
	if refusal == nil && !options.Force {
		refusal = r.plan.checkLosses(r.scan.files)
	}
	result = r.plan.result()
	result.Moved, result.MovedAll = r.guest.changed, r.guest.before == nil
	if result.Layout, err = r.scan.layout(); err != nil {
		return Result{}, err
	}
	switch {
	case options.DryRun:
		result.Refusal = refusal
		return result, nil
	case refusal != nil:
		return Result{}, refusal
	}
	return r.apply(ctx, result)
}

// scanHost logs what the user has done since the folder was last seen.
func (r *run) scanHost(ctx context.Context) error {
	filter, err := r.newFilter(ctx, r.project, r.pair.Include)
	if err == nil {
		err = r.joinFamily(filter)
	}
	if err != nil {
		return err
	}
	r.scan = &scan{ledger: r.ledger, family: r.pair.State.Family, host: r.host, filter: filter}
	if err := r.scan.run(ctx); err != nil {
		return err
	}
	r.rules = filter.digest()
	if len(r.scan.fresh) == 0 {
		return nil
	}
	return r.update(func(tx *bolt.Tx) error {
		f := familyIn(tx, r.pair.State.Family)
		return errors.Join(f.note("", r.scan.edits), f.remember(r.scan.fresh))
	})
}

// joinFamily makes one for a sandbox of the first release, or whose ledger is lost.
func (r *run) joinFamily(filter *filter) error {
	state := &r.pair.State
	name, exists := cmp.Or(state.Family, r.pair.ID), false
	err := r.view(func(tx *bolt.Tx) error {
		exists = familyIn(tx, name) != nil
		return nil
	})
	if err == nil && !exists {
		if state.Family != "" {
			name = rand.Text() // its forks must not take the new log for the old
		}
		*state = State{Branch: state.Branch}
		err = r.update(func(tx *bolt.Tx) error {
			f, err := newFamily(tx, name)
			if err != nil {
				return err
			}
			return f.takeBaseline(r.pair.Baseline, r.pair.ID, filter)
		})
	}
	if err == nil {
		state.Family = name
	}
	return err
}

func (r *run) makePlan(ctx context.Context) (err error) {
	if r.pair.State.Snapshot == "" {
		r.guest.before, r.guest.changed = nil, nil
	}
	if r.plan, err = r.newPlan(r.options.Winner); err != nil {
		return err
	}
	past := sync.OnceValue(func() []fs.Dir { return r.pair.Guest.Past(ctx) })
	r.plan.older = func(yield func(fs.Dir) bool) {
		if r.guest.before == nil || yield(r.guest.before) {
			slices.Values(past())(yield)
		}
	}
	r.scan.filter.addGuest(r.guest.Root())
	var v *survey
	err = r.view(func(tx *bolt.Tx) error {
		v = newSurvey(r.plan, familyIn(tx, r.pair.State.Family), r.scan, r.guest)
		return r.survey(ctx, v)
	})
	if err == nil {
		err = v.read(ctx)
	}
	if err != nil {
		return err
	}
	r.skipped = v.skipped
	for name, s := range r.plan.byPath {
		s.since = r.since[name]
	}
	if err := r.plan.decide(ctx); err != nil {
		return err
	}
	if r.options.InOnly {
		r.plan.held = nil
		for _, s := range r.plan.steps {
			s.hostSpared = true
		}
	}
	return r.plan.spareFolders(r.plan.hostSide(), guestSide(ctx))
}

// survey visits the paths that either side has changed, and those that differed before.
func (r *run) survey(ctx context.Context, v *survey) error {
	state := r.pair.State
	logged, err := r.readLog(ctx, v.family)
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(r.guest.changed, state.Unequal, logged) {
		if _, err := v.visit(ctx, name); err != nil {
			return err
		}
	}
	isRules := func(name string) bool { return path.Base(name) == ignore.GitFile && r.plan.byPath[name] != nil }
	if r.guest.before == nil || r.rules != state.Rules || slices.ContainsFunc(r.guest.changed, isRules) {
		return v.walk(ctx, ".", r.guest.before == nil)
	}
	return nil
}

// readLog finds what the guest has not seen. It returns those paths, and the
// others that have changed on the host since the last snapshot.
func (r *run) readLog(ctx context.Context, f *family) (paths []string, err error) {
	state := r.pair.State
	mark, err := readMark(ctx, r.guest.Root())
	if err != nil {
		return nil, err
	}
	r.isMarked = mark != ""
	// The guest has put a new folder in the place of the old.
	if !r.isMarked && r.pair.Rewound.Before(state.Time) {
		mark = state.Mark
	}
	if r.position, err = f.position(mark); err != nil {
		return nil, err
	}
	entries, err := f.since(min(r.position.earliest(), state.Seq))
	r.since = map[string][]loggedEdit{}
	for _, entry := range entries {
		replayed := r.pair.replays(entry)
		for _, e := range entry.Edits {
			unseen := entry.Seq > r.position.at(e.Path)
			if unseen {
				r.since[e.Path] = append(r.since[e.Path], loggedEdit{e, replayed})
			}
			if unseen || entry.Seq > state.Seq {
				paths = append(paths, e.Path)
			}
		}
	}
	return paths, err
}

// replays reports whether an entry that the guest has not seen is owed to it.
func (p *Pair) replays(e entry) bool {
	return e.By == "" || e.By != p.ID && e.Time.After(p.Rewound) && e.Time.After(p.State.Forked[e.By])
}

// apply changes the host first. Whatever fails, the guest's mark and the state
// then say what was done.
func (r *run) apply(ctx context.Context, result Result) (Result, error) {
	p := r.plan
	toHost, toGuest := p.hostEdits(), p.guestEdits()
	if slices.ContainsFunc(p.steps, func(s *step) bool { return s.verdict == won && s.changesGuest() }) {
		if err := r.pair.Guest.Commit(ctx); err != nil {
			return Result{}, err
		}
	}
	if err := errors.Join(r.guardRules(ctx, r.scan.filter, toHost, p.content), p.stash(ctx)); err != nil {
		return Result{}, err
	}
	madeOnHost, err := r.writeHost(ctx, r.host, receipt{Sandbox: r.pair.ID, Name: r.pair.Name, Family: r.pair.State.Family,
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
	return result, errors.Join(err, r.advance(ctx, notOnHost, notInGuest))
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
		if s.isOpen() || s.guestSpared {
			behind = append(behind, s.path)
		}
		if s.host != s.guest && (!s.changesHost() || s.goal != s.guest) {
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
	if err == nil && !r.isMarked {
		err = flush(ctx, r.pair.Guest) // or a crash could leave State.Mark to vouch for files that were lost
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
