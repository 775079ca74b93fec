package inprocess

import (
	"context"
	"fmt"
	"io"
	"syscall"

	"harness/guest/simulated"
	"harness/vmm"
)

// Staging is a Backend that is also a vmm.Stager. Run counts as the step Restore.
type Staging struct{ *Backend }

// Stage implements vmm.Stager. The machine counts as paused until it is run.
func (b Staging) Stage(_ context.Context, spec vmm.Spec) (vmm.Staged, error) {
	m, err := newMachine(b.Backend, spec)
	if err != nil {
		return nil, err
	}
	m.guest = &simulated.Guest{}
	m.paused.Store(true)
	b.add(m)
	return staged{m}, nil
}

type staged struct{ *Machine }

func (m staged) Run(ctx context.Context, state []byte, memory io.ReaderAt, differing []vmm.Extent) error {
	if err := m.backend.pass(ctx, Restore); err != nil {
		return err
	}
	if m.ended() {
		return errEnded()
	}
	for _, e := range differing {
		if e.Offset < 0 || e.Offset%vmm.PageSize != 0 || e.Length%vmm.PageSize != 0 || e.Length > m.memory.Size()-e.Offset {
			return fmt.Errorf("%+v is not whole pages of the memory: %w", e, syscall.EINVAL)
		}
		if _, err := io.Copy(io.NewOffsetWriter(m.memory, e.Offset), io.NewSectionReader(memory, e.Offset, e.Length)); err != nil {
			return err
		}
	}
	m.memory.changed()
	m.memory.stored()
	guest, err := simulated.Restore(simulated.Hardware{CPUs: m.spec.CPUs, Memory: m.memory, Disk: m.disk}, state)
	if err != nil {
		return err
	}
	m.proceed(func() {
		m.guest = guest
		m.paused.Store(false)
	})
	m.backend.notePeak()
	return nil
}
