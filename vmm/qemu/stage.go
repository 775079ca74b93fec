package qemu

import (
	"context"
	"fmt"
	"io"
	"syscall"

	"harness/vmm"
)

// Stage implements vmm.Stager.
func (b *backend) Stage(ctx context.Context, spec vmm.Spec) (vmm.Staged, error) {
	command := b.command(spec)
	command.Args = append(command.Args, "-incoming", fmt.Sprint("fd:", stateFD))
	m, err := start(ctx, command)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Run changes memory before any of it has been translated, or read for a device.
func (m *machine) Run(ctx context.Context, state []byte, memory io.ReaderAt, differing []vmm.Extent) error {
	if len(state) == 0 {
		return fmt.Errorf("there is no device state to restore: %w", syscall.EINVAL)
	}
	select {
	case <-m.Done(): // and its ID may be another process's by now
		return m.explain(errMonitorClosed{})
	default:
	}
	if err := m.memory.patch(ctx, memory, differing); err != nil {
		return fmt.Errorf("can't write QEMU's memory: %w", err)
	}
	go func() {
		// QEMU reports state that is cut short.
		_, _ = m.incoming.Write(state)
		m.incoming.Close()
	}()
	return m.explain(m.monitor.awaitResumed(ctx))
}
