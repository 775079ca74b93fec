package firecracker

import (
	"context"
	"errors"
	"os"

	"harness/vmm"
)

// A stock takes full snapshots. Its sink is an ordinary file, which Firecracker syncs.
type stock struct {
	*machine
	backend *backend
	memory  string // the file that state goes with
	state   []byte
}

// BootStock implements vmm.Stocker.
func (b *backend) BootStock(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Stock, error) {
	m, err := b.Boot(ctx, spec, kernel)
	if err != nil {
		return nil, err
	}
	return &stock{machine: m.(*machine), backend: b}, nil
}

func (s *stock) Snapshot(ctx context.Context) error {
	s.logUnsure = true // which asks for a full one
	capture, err := s.Capture(ctx)
	if err == nil {
		s.memory, s.state = s.spec.Sink.Path(), capture.State
	}
	return errors.Join(err, s.Resume(ctx))
}

// Restore maps what was the sink, so the new machine can take no snapshot.
func (s *stock) Restore(ctx context.Context) (vmm.Stock, error) {
	dir, err := os.MkdirTemp(s.spec.Dir, "next")
	if err != nil {
		return nil, err
	}
	spec := s.spec
	spec.Dir, spec.Memory, spec.Sink = dir, s.memory, nil
	m, err := s.backend.Restore(ctx, spec, s.state)
	if err != nil {
		return nil, err
	}
	next := *s
	next.machine = m.(*machine)
	return &next, nil
}
