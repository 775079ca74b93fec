package remote

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
)

// An Order says how a clone or an import is to start. All of it may be left out.
type Order struct {
	Name, Branch string
	Backend      string
	Net          string // the policy that its processes wake up under
	Boot         bool   // from its disk, without its memory
	Lazy         bool   // a clone fetches only what is read
}

// check refuses what it can before anything is fetched.
func (o Order) check(host *sandbox.Host) error {
	if o.Net != "" {
		if _, err := egress.ParsePolicy(o.Net); err != nil {
			return err
		}
	}
	if _, err := host.Get(o.Name); err == nil {
		return fs.Errorf(syscall.EEXIST, "sandbox %s exists already; give another name for the new one, or rm it", o.Name)
	}
	return sandbox.CheckName(o.Name)
}

func (o Order) of(offer offer, prepare func(*sandbox.Sandbox) error) (sandbox.CloneOrder, error) {
	order := sandbox.CloneOrder{Name: o.Name, Branch: cmp.Or(o.Branch, offer.Branch), Backend: o.Backend, Prepare: prepare}
	order.Settings.Net = o.Net
	if offer.Branches[order.Branch].IsZero() {
		return order, fs.Errorf(syscall.ENOENT, "it has no branch %.80q; leave that out to get %s", order.Branch, offer.Branch)
	}
	return order, nil
}

// Clone makes a running sandbox of REMOTE/NAME, and returns before its chunks have come.
func (r *Remotes) Clone(from string, order Order) (s *sandbox.Sandbox, err error) {
	p, err := r.locate(from)
	if err != nil {
		return nil, err
	}
	if p.sandbox == "" {
		return nil, fs.Errorf(syscall.EINVAL, "name a sandbox of that remote, as in %s/NAME", p.name)
	}
	host := r.host
	order.Name = cmp.Or(order.Name, p.sandbox)
	if err := order.check(host); err != nil {
		return nil, err
	}
	err = r.transfer(func(ctx context.Context) error {
		o, err := readOffer(ctx, p.bucket, p.cache, p.sandbox)
		if err != nil {
			return about(p.name, err)
		}
		start, err := order.of(o, func(s *sandbox.Sandbox) error { return setUpstream(s, p) })
		if err != nil {
			return about(p.name, err)
		}
		c, err := o.receive(ctx, host, nil)
		if err != nil {
			return about(p.name, err)
		}
		defer c.close()
		if err := r.need(p.remote, o.catalog, order.Lazy); err != nil {
			return err
		}
		c.Boot = order.Boot
		s, err = host.Clone(start, c.Arrival)
		if problem := p.problem.Load(); problem != nil && errors.Is(err, syscall.ETIMEDOUT) {
			return fs.Errorf(syscall.EHOSTUNREACH, "the guest did not start for want of its data: %s", *problem)
		}
		return err
	})
	if err != nil {
		r.download.restart()
	}
	return s, err
}
