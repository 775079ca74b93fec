package remote

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/feature/remote/depot"
)

// refreshEvery is how often, in seconds, a damaged remote is looked at anew.
const refreshEvery = 3

// needed returns the remotes that clones read from, by name.
func (r *Remotes) needed() []*remote {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.SortedFunc(maps.Values(r.remotes), func(a, b *remote) int { return strings.Compare(a.name, b.name) })
	return slices.DeleteFunc(all, func(m *remote) bool { return m.catalog.Load() == nil })
}

func (r *Remotes) offers(o cas.Object) bool {
	return slices.ContainsFunc(r.needed(), func(m *remote) bool {
		catalog := m.catalog.Load()
		return catalog != nil && catalog.Offers(o)
	})
}

// read asks each needed remote in turn for what it has of what has not come.
// It passes over the remotes in down, and adds to it those out of reach.
func (r *Remotes) read(ctx context.Context, wanted []cas.Object, deliver func(cas.Object, []byte) error, down map[*remote]error) error {
	owed := make(map[cas.Object]bool, len(wanted))
	for _, o := range wanted {
		owed[o] = true
	}
	var failure error
	needed := r.needed()
	for _, m := range needed {
		catalog := m.catalog.Load()
		if catalog == nil {
			continue
		}
		its := slices.DeleteFunc(slices.Collect(maps.Keys(owed)), func(o cas.Object) bool { return !catalog.Offers(o) })
		if len(its) == 0 {
			continue
		}
		if down[m] != nil {
			failure = cmp.Or(failure, down[m])
			continue
		}
		err := catalog.Read(ctx, its, func(o cas.Object, content []byte) error {
			delete(owed, o)
			return deliver(o, content)
		})
		if err = about(m.name, err); err != nil && !errors.Is(err, syscall.EIO) {
			down[m] = err
		}
		failure = cmp.Or(failure, err)
		r.note(ctx, m, err)
	}
	if failure != nil && len(owed) > 0 {
		return failure
	}
	for o := range owed {
		err := fs.Errorf(syscall.EIO, "%s is in no remote; push again from a host that has it, or drop the commits that check names", o)
		for _, m := range needed {
			r.note(ctx, m, err)
		}
		return err
	}
	return nil
}

// note tells of a change for the worse or the better, in the err of the
// remote's clones too. After damage it looks whether a push has mended that.
func (r *Remotes) note(ctx context.Context, m *remote, err error) {
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		if was := m.problem.Swap(nil); was != nil {
			r.tellClones(m, nil)
		}
		return
	}
	text := err.Error()
	if was := m.problem.Swap(&text); was == nil {
		r.log.Warn("fetching a clone's chunks failed", "error", err)
	}
	r.tellClones(m, err)
	if now, last := time.Now().Unix(), m.refreshed.Load(); errors.Is(err, syscall.EIO) && now-last >= refreshEvery && m.refreshed.CompareAndSwap(last, now) {
		m.refresh(ctx)
	}
}

// refresh keeps the catalog if the remote seems empty, as an unmounted disk does.
func (m *remote) refresh(ctx context.Context) {
	old := m.catalog.Load()
	if stamped, _ := depot.Stamped(ctx, m.bucket); !stamped || old == nil {
		return
	}
	if catalog, err := depot.Load(ctx, m.bucket, m.cache); err == nil {
		m.catalog.CompareAndSwap(old, catalog)
	}
}

const waitingPrefix = "the guest waits whenever it needs what is not downloaded yet: "

// tellClones adds its line after whatever else err says, or takes it away.
func (r *Remotes) tellClones(m *remote, err error) {
	for _, s := range r.host.List() {
		if !strings.HasPrefix(Upstream(s), m.name+"/") {
			continue
		}
		said, _, _ := strings.Cut(s.LastRefusal.Refusal(), waitingPrefix)
		if said = strings.TrimSpace(said); err != nil {
			said = strings.TrimSpace(said + "\n" + waitingPrefix + err.Error())
		}
		s.Report(errors.New(said))
	}
}

// onDemand is the store's source for reads.
type onDemand struct{ r *Remotes }

func (d onDemand) Offers(o cas.Object) bool { return d.r.offers(o) }

func (d onDemand) Read(ctx context.Context, wanted []cas.Object, deliver func(cas.Object, []byte) error) error {
	return d.r.read(ctx, wanted, deliver, map[*remote]error{})
}

// inBackground is the source of one pass of the download.
type inBackground struct {
	r    *Remotes
	down map[*remote]error
}

func (b inBackground) Offers(o cas.Object) bool { return b.r.offers(o) }

func (b inBackground) Read(ctx context.Context, wanted []cas.Object, deliver func(cas.Object, []byte) error) error {
	return b.r.read(ctx, wanted, deliver, b.down)
}

// nowhere is the source of a pass that only asks whether anything is lacking.
// It ends that pass at the first thing that is.
type nowhere struct{ stop context.CancelFunc }

func (nowhere) Offers(cas.Object) bool { return false }

func (n nowhere) Read(context.Context, []cas.Object, func(cas.Object, []byte) error) error {
	n.stop()
	return context.Canceled
}
