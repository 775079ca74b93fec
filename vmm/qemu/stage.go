package qemu

import (
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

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
	if err := m.memory.patch(memory, differing); err != nil {
		return fmt.Errorf("can't write QEMU's memory: %w", err)
	}
	go func() {
		// QEMU reports state that is cut short.
		_, _ = m.incoming.Write(state)
		m.incoming.Close()
	}()
	return m.explain(m.monitor.awaitResumed(ctx))
}

// patch copies extents into the VMM, where they become private pages.
func (m *memory) patch(from io.ReaderAt, extents []vmm.Extent) error {
	if len(extents) == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.locate(); err != nil {
		return err
	}
	m.atStored = map[int64]uint64{}
	page := make([]byte, vmm.PageSize)
	for _, extent := range extents {
		if extent.Offset < 0 || extent.Length > m.size-extent.Offset || (extent.Offset|extent.Length)%vmm.PageSize != 0 {
			return fmt.Errorf("%d bytes at %d are not whole pages of it: %w", extent.Length, extent.Offset, syscall.EINVAL)
		}
		for offset := extent.Offset; offset < extent.Offset+extent.Length; offset += vmm.PageSize {
			if n, err := from.ReadAt(page, offset); n < len(page) {
				return err
			}
			// A page is written whole, or not at all.
			if _, err := unix.ProcessVMWritev(m.pid, []unix.Iovec{{Base: &page[0], Len: vmm.PageSize}},
				[]unix.RemoteIovec{{Base: m.base + uintptr(offset), Len: vmm.PageSize}}, 0); err != nil {
				return os.NewSyscallError("process_vm_writev", err)
			}
			m.atStored[offset] = maphash.Bytes(m.seed, page)
		}
	}
	return nil
}
