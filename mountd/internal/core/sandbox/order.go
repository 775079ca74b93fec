package sandbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/machine"
)

// An Order describes a sandbox that is to be made.
type Order struct {
	Name string
	// Shape's Env is added to the image's, and its WorkDir and User replace the image's.
	Shape    Shape
	Backend  string // empty for the best that works here
	Settings Settings
	// NotBuilt says that the image is not a built one, even if a build has just taken its name.
	NotBuilt bool
	// Provision, if set, works in the running sandbox before its first commit.
	Provision func(context.Context, *Sandbox) error
}

// Create makes a running sandbox, or nothing at all.
func (h *Host) Create(order Order) (*Sandbox, error) {
	if err := cmp.Or(order.Settings.check(), h.checkCapabilities(order.Shape.Capabilities)); err != nil {
		return nil, err
	}
	order = order.withUser()
	s, first, err := h.prepare(order.Name, order.Shape, order.Backend)
	if err != nil {
		return nil, err
	}
	var startsService bool
	err = s.make(Created, first, func(ctx context.Context, c *change) (*Commit, error) {
		h.provide(order.Backend)
		snap, err := c.origin(ctx, order)
		if err != nil {
			return nil, err
		}
		snap.Shape = snap.Shape.Granted(order.Shape.Capabilities)
		snap.Shape.Env = slices.Concat(snap.Shape.Env, order.Shape.Env)
		snap.Shape.WorkDir = cmp.Or(order.Shape.WorkDir, snap.Shape.WorkDir)
		startsService = snap.Shape.Service.Start != "" && !snap.HasMemory()
		c.record.Settings, c.record.Unprovisioned = order.Settings, order.Provision != nil || startsService
		return c.add(cas.Hash{}, "create "+s.Name(), snap)
	}, true)
	if err != nil || order.Provision == nil && !startsService {
		return s, err
	}
	if startsService {
		err = s.awaitFirstStart()
	}
	if err == nil && order.Provision != nil {
		err = order.Provision(h.ctx, s)
	}
	if err == nil {
		err = s.do(h.ctx, s.beginHistory)
	}
	if err != nil {
		s.warnIf(s.Remove(h.ctx), "removing a sandbox that was not made failed")
	}
	return s, err
}

// withUser has Provision begin by choosing the user, whom only the running guest can vouch for.
func (o Order) withUser() Order {
	if user, rest := o.Shape.User, o.Provision; user != "" {
		o.Provision = func(ctx context.Context, s *Sandbox) error {
			if err := s.SetUser(ctx, user); err != nil || rest == nil {
				return err
			}
			return rest(ctx, s)
		}
	}
	return o
}

// beginHistory makes this instant the first commit, in place of the bare image.
func (s *Sandbox) beginHistory(ctx context.Context) error {
	if err := s.wake(ctx); err != nil {
		return err
	}
	c := s.begin()
	defer c.close()
	return s.save(ctx, c, func(snap snapshot) error {
		// If a client has added to the history meanwhile, this goes on top.
		parent, message := c.record.Head, "set up "+s.Name()
		if len(s.commits) == 1 && len(s.refs) == 1 && s.record.Branch != "" {
			c.dropped = append(c.dropped, parent)
			parent, message = cas.Hash{}, "create "+s.Name()
		}
		commit, err := c.add(parent, message, snap)
		if err != nil {
			return err
		}
		c.advance(commit)
		c.record.Unprovisioned = false
		return nil
	})
}

// IsCommit tells NAME@REF from the other names of images. A digest has a colon.
func IsCommit(image string) bool {
	name, ref, found := strings.Cut(image, "@")
	return found && namePattern().MatchString(name) && !strings.Contains(ref, ":")
}

// source returns what a new sandbox starts from, after handing it to pin. Of a
// commit it takes the disk alone, which is then booted.
func (h *Host) source(shape Shape, backend string, pin func(machine.Snapshot)) (machine.Snapshot, error) {
	if !IsCommit(shape.Image) {
		return h.template(shape, backend, pin)
	}
	name, _, _ := strings.Cut(shape.Image, "@")
	owner, err := h.Get(name)
	if err != nil {
		return machine.Snapshot{}, err
	}
	owner.changing.RLock()
	defer owner.changing.RUnlock()
	commit, err := owner.resolveOwn(shape.Image)
	if err != nil {
		return machine.Snapshot{}, err
	}
	from := commit.snapshot.Shape
	if shape.Disk != DefaultShape().Disk && shape.Disk != from.Disk {
		return machine.Snapshot{}, fs.Errorf(syscall.EINVAL, "the disk of %s is %s, and a copy has the same size; leave disk out, and grow it afterwards with set disk", shape.Image, FormatSize(from.Disk))
	}
	if err := h.checkInstalled(shape, from); err != nil {
		return machine.Snapshot{}, err
	}
	shape.Disk, shape.Env, shape.WorkDir, shape.Start, shape.Capabilities = from.Disk, from.Env, from.WorkDir, from.Start, from.Capabilities
	shape.Service = from.Service
	snap := machine.DiskSnapshot(shape.WithUser(from.User, from.Home), commit.Disk(), commit.Unfrozen())
	pin(snap)
	return snap, nil
}

// DropTemplates lets go of the booted machines of an image.
func (h *Host) DropTemplates(image string) { h.machines.DropTemplates(image) }
