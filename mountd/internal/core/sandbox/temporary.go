package sandbox

import (
	"context"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/machine"
)

// CreateTemporary makes a sandbox that the daemon works in. Until Keep, a removal
// deletes it for good, and so does the next daemon.
//
// It boots the disk with the order's shape. If disk is zero, it starts from the
// shape's image, which is not a built one.
func (h *Host) CreateTemporary(order Order, disk cas.Root, message string) (*Sandbox, error) {
	s, first, err := h.prepare(order.Name, order.Shape, order.Backend)
	if err != nil {
		return nil, err
	}
	return s, s.make(Created, first, func(ctx context.Context, c *change) (*Commit, error) {
		c.record.Settings, c.record.Unprovisioned = order.Settings, true
		snap, err := c.temporaryOrigin(ctx, order.Backend, disk)
		if err != nil {
			return nil, err
		}
		return c.add(cas.Hash{}, message, snapshot{Snapshot: snap})
	}, true)
}

func (c *change) temporaryOrigin(ctx context.Context, backendName string, disk cas.Root) (machine.Snapshot, error) {
	h, shape := c.s.host, c.record.Shape
	if disk == (cas.Root{}) {
		return h.template(shape, backendName, c.pin)
	}
	backend, err := h.Backends.Backend(ctx, backendName)
	if err == nil {
		c.willBootOn(backend)
		disk, err = c.fit(ctx, backend, shape, disk)
	}
	return machine.DiskSnapshot(shape, disk, false), err
}

// BackendFor names the back end that a new sandbox would get, and fetches it if need be.
func (h *Host) BackendFor(ctx context.Context, name string) (string, error) {
	h.provide(name)
	backend, err := h.Backends.Backend(ctx, name)
	if err != nil {
		return "", err
	}
	return backend.Platform().VMM, nil
}

// Image returns one that is not built, with what the capabilities add.
func (h *Host) Image(ctx context.Context, name string, capabilities []string) (Image, error) {
	if err := h.checkCapabilities(capabilities); err != nil {
		return Image{}, err
	}
	return h.Images.Image(ctx, name, machine.TidyCapabilities(capabilities))
}

// Pin keeps a tree from the collector.
func (h *Host) Pin(root cas.Root) (unpin func()) {
	tree := h.Store.OpenTree(root)
	return func() { _ = tree.Close() }
}

// WhileOpen returns a context that also ends when the daemon is closing.
func (h *Host) WhileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.ctx, func() { cancel(errClosing()) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// CommitDisk is Commit for the disk alone. A sandbox that goes there boots with
// the shape as edit leaves it.
func (s *Sandbox) CommitDisk(ctx context.Context, message string, edit func(*Shape)) (commit *Commit, err error) {
	err = s.step(ctx, "commit", func(ctx context.Context) error {
		s.noticeCrash()
		snap, err := s.saveDisk(ctx)
		if err != nil {
			return err
		}
		if snap.Unfrozen {
			return fs.Errorf(syscall.ETIMEDOUT, "the guest did not write out its disk; try again when the host is less busy")
		}
		edit(&snap.Shape)
		c := s.begin()
		defer c.close()
		if commit, err = c.add(c.record.Head, message, snap); err != nil {
			return err
		}
		c.advance(commit)
		return c.apply()
	})
	return commit, err
}

// Keep pauses a temporary sandbox, and makes it an ordinary one whose jobs have these variables.
func (s *Sandbox) Keep(ctx context.Context, env []string) error {
	if err := s.Pause(ctx); err != nil {
		return err
	}
	return s.do(ctx, func(context.Context) error {
		return s.update(func(r *record) { r.Unprovisioned, r.Settings.Bare, r.Settings.Env = false, false, env })
	})
}

// HasView reports whether a running guest can show LiveView its mounts.
func (s *Sandbox) HasView() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link != nil && s.link.HasView()
}
