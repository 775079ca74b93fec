package remote

import (
	"context"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/remote/depot"
)

const (
	// A clone that is starting has the network to itself for this long. If it
	// needs longer the remote is far away, and fetching in bulk is the faster.
	headStart = 5 * time.Second

	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// A downloader is the state of the one download that serves all clones.
type downloader struct {
	kick chan struct{}

	// Remotes.mu guards these.
	clones    uint64 // how many have begun
	notBefore time.Time

	mu      sync.Mutex
	stop    context.CancelFunc // ends the pass under way
	waiters []chan error
}

// restart has the download look anew at what is needed.
func (d *downloader) restart() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stop != nil {
		d.stop()
	}
	select {
	case d.kick <- struct{}{}:
	default:
	}
}

// Forget implements sandbox.Extension. The sandbox's chunks may now be needed no more.
func (r *Remotes) Forget(string) error {
	r.download.restart()
	return nil
}

// need records that a clone is about to rely on a remote. Its trees are held already.
func (r *Remotes) need(m *remote, catalog *depot.Catalog, lazy bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.remotes[m.name] != m {
		return fs.Errorf(syscall.ESTALE, "remote %s was removed or changed meanwhile; try again", m.name)
	}
	// A download that is under way is not held up for each new clone.
	if r.entries[m.name].Download != Background {
		r.download.notBefore = time.Now().Add(headStart)
	}
	err := r.save(func(entries map[string]entry) {
		e := entries[m.name]
		if e.Download == "" && lazy {
			e.Download = OnDemand
		} else if !lazy {
			e.Download = Background
		}
		entries[m.name] = e
	})
	if err != nil {
		return err
	}
	r.download.clones++
	m.catalog.Store(catalog)
	r.store.SetSource(onDemand{r})
	r.download.restart()
	return nil
}

// Fetch downloads all that clones lack, and waits for that.
func (r *Remotes) Fetch(ctx context.Context) error {
	r.mu.Lock()
	err := r.save(func(entries map[string]entry) {
		for name, e := range entries {
			if e.Download != "" {
				entries[name] = entry{e.URL, Background}
			}
		}
	})
	r.mu.Unlock()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	r.download.mu.Lock()
	r.download.waiters = append(r.download.waiters, done)
	r.download.mu.Unlock()
	r.download.restart()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.ctx.Done():
		return errClosing()
	}
}

func (r *Remotes) downloadWhenKicked() {
	d := &r.download
	var retry <-chan time.Time
	for delay := firstRetry; ; {
		select {
		case <-d.kick:
			delay = firstRetry
		case <-retry:
			delay = min(2*delay, lastRetry)
		case <-r.ctx.Done():
			return
		}
		ctx, stop := context.WithCancel(r.ctx)
		d.mu.Lock()
		d.stop = stop
		waiting := len(d.waiters)
		d.mu.Unlock()

		err := r.downloadOnce(ctx, waiting > 0)
		if retry = nil; err != nil {
			retry = time.After(delay)
		}
		d.mu.Lock()
		if err == nil || ctx.Err() == nil {
			for _, done := range d.waiters[:waiting] {
				done <- err
			}
			d.waiters = d.waiters[waiting:]
		}
		d.mu.Unlock()
		stop()
	}
}

func (r *Remotes) downloadOnce(ctx context.Context, hurry bool) error {
	wanted := map[Download]bool{}
	for _, info := range r.List() {
		wanted[info.Download] = true
	}
	switch {
	case wanted[Background]:
		r.mu.Lock()
		wait := time.Until(r.download.notBefore)
		r.mu.Unlock()
		if !hurry {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return r.releaseAfter(func() error { return r.store.Complete(ctx, inBackground{r, map[*remote]error{}}) })
	case wanted[OnDemand]:
		_ = r.releaseIfWhole(ctx)
	}
	return nil
}

func (r *Remotes) releaseIfWhole(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return r.releaseAfter(func() error { return r.store.Complete(ctx, nowhere{stop}) })
}

// releaseAfter records that no remote is needed, if a pass leaves the store
// whole and no clone has begun since the pass did.
func (r *Remotes) releaseAfter(pass func() error) error {
	r.mu.Lock()
	clones := r.download.clones
	r.mu.Unlock()
	if err := pass(); err != nil {
		return err
	}
	needed := r.needed()
	r.mu.Lock()
	if clones != r.download.clones {
		r.mu.Unlock()
		return nil
	}
	err := r.save(func(entries map[string]entry) {
		for name, e := range entries {
			entries[name] = entry{URL: e.URL}
		}
	})
	if err == nil {
		r.store.SetSource(nil)
		for _, m := range r.remotes {
			m.catalog.Store(nil)
		}
	}
	r.mu.Unlock()
	for _, m := range needed {
		r.note(r.ctx, m, nil)
	}
	return err
}
