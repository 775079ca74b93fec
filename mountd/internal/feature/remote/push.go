package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
	"harness/mountd/internal/feature/remote/depot"
)

// swapTries is how many other pushes may come between, to other branches.
const swapTries = 20

// Push sends a sandbox's branches to [REMOTE[/NAME]], all or none. With force a
// branch there may lose commits, if this sandbox has them.
func (r *Remotes) Push(ctx context.Context, s *sandbox.Sandbox, to string, force bool) error {
	p, err := r.placeOf(s, to)
	if err != nil {
		return err
	}
	if err := s.AwaitCreation(ctx); err != nil {
		return err
	}
	end, err := r.lockPush(ctx, s)
	if err != nil {
		return err
	}
	defer end()
	ours, err := outgoing(s, p.name+"/")
	if err != nil {
		return err
	}
	return r.transfer(func(ctx context.Context) error {
		if err := (push{r.host, s, p, ours, force}).run(ctx); err != nil {
			return about(p.name, err)
		}
		if Upstream(s) != "" {
			return nil
		}
		return setUpstream(s, p)
	})
}

// lockPush spares a push that is asked for twice from sending everything twice.
func (r *Remotes) lockPush(ctx context.Context, s *sandbox.Sandbox) (end func(), err error) {
	for {
		r.mu.Lock()
		other := r.pushing[s.ID()]
		if other == nil {
			r.pushing[s.ID()] = make(chan struct{})
			r.mu.Unlock()
			return func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				close(r.pushing[s.ID()])
				delete(r.pushing, s.ID())
			}, nil
		}
		r.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// outgoing returns a sandbox's branches, less those in a folder. It refuses to
// leave head behind unnoticed.
func outgoing(s *sandbox.Sandbox, except string) (depot.Refs, error) {
	info := s.Info()
	refs := depot.Refs{Branch: info.Branch, Branches: map[string]cas.Hash{}}
	for _, branch := range s.Branches() {
		if except == "" || !strings.HasPrefix(branch.Name, except) {
			refs.Branches[branch.Name] = branch.ID
		}
	}
	if _, goes := refs.Branches[refs.Branch]; goes {
		return refs, nil
	}
	for _, name := range slices.Sorted(maps.Keys(refs.Branches)) {
		log, _ := s.Log(refs.Branches[name])
		if slices.ContainsFunc(log, func(c *sandbox.Commit) bool { return c.ID == info.Head }) {
			refs.Branch = name
			return refs, nil
		}
	}
	return refs, fs.Errorf(syscall.EINVAL, "the head of %s is on no branch that would be sent; give it one with checkout -b NAME", s.Name())
}

func shipmentOf(host *sandbox.Host, s *sandbox.Sandbox, refs depot.Refs) depot.Shipment {
	// The current branch goes first, so that what a clone reads lies together.
	tips := slices.AppendSeq([]cas.Hash{refs.Branches[refs.Branch]}, maps.Values(refs.Branches))
	return depot.Shipment{Store: host.Store, Tips: tips, Whole: func(id cas.Hash) bool { return slices.Contains(tips, id) || s.Kept(id) != nil }}
}

type push struct {
	host  *sandbox.Host
	from  *sandbox.Sandbox
	to    place
	ours  depot.Refs
	force bool
}

func (p push) run(ctx context.Context) error {
	if err := p.to.prepare(ctx); err != nil {
		return err
	}
	for try := range swapTries {
		theirs, version, err := depot.ReadRefs(ctx, p.to.bucket, p.to.sandbox)
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		catalog, err := depot.Load(ctx, p.to.bucket, p.to.cache)
		if err != nil {
			return err
		}
		next, err := p.plan(theirs, catalog)
		if err == nil && try == 0 {
			err = catalog.Send(ctx, p.to.bucket, p.to.cache, shipmentOf(p.host, p.from, p.ours))
		}
		if err != nil || next.Branch == theirs.Branch && maps.Equal(next.Branches, theirs.Branches) {
			return err
		}
		if err := depot.SwapRefs(ctx, p.to.bucket, p.to.sandbox, next, version); !errors.Is(err, syscall.ESTALE) {
			return err
		}
	}
	return fs.Errorf(syscall.EBUSY, "other pushes to %s came first %d times; try again", p.to.sandbox, swapTries)
}

// prepare makes sure that the remote is of our format, and safe to write to.
func (m *remote) prepare(ctx context.Context) error {
	stamped, err := depot.Stamped(ctx, m.bucket)
	if err == nil && !m.probed.Load() {
		err = bucket.Probe(ctx, m.bucket)
		m.probed.Store(err == nil)
	}
	if err != nil || stamped {
		return err
	}
	return depot.Stamp(ctx, m.bucket)
}

// plan returns the remote's branches as they are to be.
func (p push) plan(theirs depot.Refs, catalog *depot.Catalog) (depot.Refs, error) {
	next := depot.Refs{Branch: p.ours.Branch, Branches: map[string]cas.Hash{}}
	maps.Copy(next.Branches, theirs.Branches)
	for _, name := range slices.Sorted(maps.Keys(p.ours.Branches)) {
		ours, there := p.ours.Branches[name], theirs.Branches[name]
		switch {
		case there.IsZero() || p.host.Descends(ours, there) || p.force && p.from.Kept(there) != nil:
			next.Branches[name] = ours
		case p.force:
			return next, fs.Errorf(syscall.ESTALE, "branch %s of %s is at %s, which this sandbox lacks; pull first, so that push -f loses nothing",
				name, p.to.sandbox, sandbox.Short(there))
		case !descends(catalog, there, ours):
			return next, fs.Errorf(syscall.ESTALE, "branch %s of %s is at %s, which does not lead to this one's %s; pull first, or push to %s/ANOTHER-NAME",
				name, p.to.sandbox, sandbox.Short(there), sandbox.Short(ours), p.to.name)
		}
	}
	return next, sandbox.CheckBranches(next.Branches)
}

func descends(catalog *depot.Catalog, id, ancestor cas.Hash) bool {
	for !id.IsZero() && id != ancestor {
		commit, _, _ := catalog.Commit(id)
		id = commit.Parent
	}
	return !id.IsZero()
}
