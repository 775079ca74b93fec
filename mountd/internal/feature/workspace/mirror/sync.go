package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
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
		return errors.Join(f.note(Author{}, r.scan.edits), f.remember(r.scan.fresh))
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
	r.plan = r.newPlan(r.options.Winner)
	r.plan.winsAt = r.options.Paths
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
	if err := r.plan.decide(ctx); err != nil {
		return err
	}
	if r.options.InOnly {
		r.plan.held = nil
	}
	for _, s := range r.plan.steps {
		s.hostSpared, s.guestSpared = s.hostSpared || r.options.InOnly, r.options.OutOnly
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
	v.since = r.since
	for _, name := range slices.Concat(r.guest.changed, state.Unequal, logged) {
		if _, err := v.visit(ctx, name); err != nil {
			return err
		}
	}
	if r.guest.before == nil || r.rules != state.Rules {
		return v.walk(ctx, ".", r.guest.before == nil)
	}
	// A rule that has gone may have hidden files.
	for _, name := range r.guest.changed {
		if err == nil && isRuleFile(name) {
			err = v.walk(ctx, path.Dir(name), false)
		}
	}
	return err
}
