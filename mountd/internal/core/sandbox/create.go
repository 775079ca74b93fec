package sandbox

import (
	"context"
	"fmt"
	"os"
	"time"

	"harness/cas"
	"harness/vmm"
)

const firstBranch = "main"

// CreateLater returns at once. A sandbox that then fails stays, to say why.
func (h *Host) CreateLater(name string) error {
	s, first, err := h.prepare(name, DefaultShape(), "")
	if err == nil {
		go func() { _ = s.make(Created, first, s.fromTemplate, false) }()
	}
	return err
}

// prepare takes a name, and the new sandbox's first ticket.
func (h *Host) prepare(name string, shape Shape, backend string) (*Sandbox, ticket, error) {
	if err := checkName("sandbox", name); err != nil {
		return nil, ticket{}, err
	}
	shape, err := shape.Checked()
	if err != nil {
		return nil, ticket{}, err
	}
	s, err := h.newSandbox(record{Format: format, ID: newID(), Name: name, Created: time.Now(),
		Shape: shape, Backend: backend, Pinned: backend != "", State: Stopped, Branch: firstBranch}, creating)
	first := s.commands.take()
	if err == nil {
		err = h.register(s)
	}
	if err != nil {
		_ = os.RemoveAll(h.sandboxDir(s.id))
		return nil, ticket{}, err
	}
	return s, first, nil
}

// make gives a prepared sandbox its history, and runs it from the commit that
// origin returns.
func (s *Sandbox) make(cause Cause, first ticket, origin func(context.Context, *change) (*Commit, error), vanishOnFailure bool) error {
	defer close(s.made)
	defer s.unlock(first)
	step := map[Cause]string{Created: "create", Forked: "fork", Cloned: "clone"}[cause]
	err := s.observe(step, time.Now(), s.startFrom(context.Background(), cause, origin))
	if err == nil {
		return nil
	}
	why := fmt.Errorf("sandbox %s could not be made: %w", s.Name(), err)
	s.noteFailure(why)
	s.warnIf(s.destroy(unmade, why), "removing a sandbox that was not made failed")
	if vanishOnFailure {
		s.host.unregister(s)
	}
	return err
}

func (s *Sandbox) startFrom(ctx context.Context, cause Cause, origin func(context.Context, *change) (*Commit, error)) error {
	if err := s.host.syncFolders(); err != nil {
		return err
	}
	c := s.begin()
	defer c.close()
	commit, err := origin(ctx, c)
	if err != nil {
		return err
	}
	if err := s.host.budget.reserve(s, commit.snapshot.Shape.Memory); err != nil {
		return err
	}
	var backend vmm.Backend
	if commit.snapshot.HasMemory() && !c.record.diskOnly() {
		if backend, err = s.backendFor(ctx, commit); err != nil {
			return err
		}
	}
	c.record.Head, c.refs[c.record.Branch] = commit.ID, commit.ID
	c.record.moveTo(commit.snapshot, backend)
	if err := c.apply(); err != nil {
		return err
	}
	s.rewind(cause, commit)
	if backend == nil {
		return s.boot(ctx)
	}
	woken, err := s.wakeSpare(ctx, commit.snapshot)
	if err == nil && !woken {
		err = s.restore(ctx, backend, commit.snapshot, c.stage)
	}
	if err == nil {
		s.host.machines.KeepSpare(backend, commit.snapshot.Snapshot)
	}
	return err
}

// wakeSpare runs a sandbox that has never had a disk in the spare, if there is
// one that suits and works.
func (s *Sandbox) wakeSpare(ctx context.Context, snap snapshot) (woken bool, err error) {
	s.machine, err = s.host.machines.TakeSpare(ctx, snap.Snapshot, s.diskDir(), func() (*cas.View, error) {
		err := s.openDisk()
		return s.disk, err
	})
	if s.machine != nil {
		err = s.release(ctx)
	}
	if err == nil {
		return s.machine != nil, nil
	}
	s.warnIf(err, "taking the spare machine failed")
	s.dropMachine()
	s.closeDisk()
	return false, os.RemoveAll(s.diskDir())
}

func (s *Sandbox) fromTemplate(_ context.Context, c *change) (*Commit, error) {
	s.host.provide(s.record.Backend)
	snap, err := s.host.machines.Template(s.record.Shape, s.record.Backend, c.pin)
	if err != nil {
		return nil, err
	}
	return c.add(cas.Hash{}, "create "+s.Name(), snapshot{Snapshot: snap})
}
