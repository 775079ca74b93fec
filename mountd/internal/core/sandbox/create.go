package sandbox

import (
	"context"
	"os"

	"harness/cas"
	"harness/mountd/internal/core/machine"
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
	b, err := h.prepareBatch([]string{name}, shape, backend)
	if err != nil {
		return nil, ticket{}, err
	}
	return b.members[0], b.tickets[0], nil
}

// make gives a prepared sandbox its history, and runs it from the commit that
// origin returns.
func (s *Sandbox) make(cause Cause, first ticket, origin func(context.Context, *change) (*Commit, error), vanishOnFailure bool) error {
	b := batch{s.host, []*Sandbox{s}, []ticket{first}}
	return b.make(cause, func(ctx context.Context, changes []*change) (*Commit, error) { return origin(ctx, changes[0]) }, vanishOnFailure)
}

// runFirst runs a new sandbox from the commit that its record shows. A nil back end means a boot.
func (s *Sandbox) runFirst(ctx context.Context, cause Cause, commit *Commit, backend vmm.Backend, stage *machine.Stage) error {
	s.rewind(cause, commit)
	if backend == nil {
		return s.boot(ctx)
	}
	woken, err := s.wakeSpare(ctx, commit.snapshot)
	if err == nil && !woken {
		err = s.restore(ctx, backend, commit.snapshot, stage)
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
	snap, err := s.host.template(s.record.Shape, s.record.Backend, c.pin)
	if err != nil {
		return nil, err
	}
	return c.add(cas.Hash{}, "create "+s.Name(), snapshot{Snapshot: snap})
}
