package qemu

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs/fuse"
	"harness/vmm"
)

// mostExtents is what one process_vm_writev takes.
const mostExtents = 1024

// patch copies extents into the VMM, where they become private pages.
func (m *memory) patch(ctx context.Context, from io.ReaderAt, extents []vmm.Extent) error {
	if len(extents) == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.locate(); err != nil {
		return err
	}
	m.atStored = map[int64]uint64{}
	var local []unix.Iovec
	var remote []unix.RemoteIovec
	for _, extent := range extents {
		if extent.Offset < 0 || extent.Length <= 0 || extent.Length > m.size-extent.Offset || (extent.Offset|extent.Length)%vmm.PageSize != 0 {
			return fmt.Errorf("%d bytes at %d are not whole pages of it: %w", extent.Length, extent.Offset, syscall.EINVAL)
		}
		pages := make([]byte, extent.Length)
		if n, err := from.ReadAt(pages, extent.Offset); n < len(pages) {
			return err
		}
		for at := int64(0); at < extent.Length; at += vmm.PageSize {
			m.atStored[extent.Offset+at] = maphash.Bytes(m.seed, pages[at:][:vmm.PageSize])
		}
		m.used.Add(extent)
		local = append(local, unix.Iovec{Base: &pages[0], Len: uint64(len(pages))})
		remote = append(remote, unix.RemoteIovec{Base: m.base + uintptr(extent.Offset), Len: len(pages)})
	}
	// Writing a page first reads it from the memory file, which this process may serve.
	return fuse.WithoutDevices(ctx, func() error { return scatter(ctx, m.pid, local, remote) })
}

// scatter stops once ctx has ended, as the ID may then be another process's.
func scatter(ctx context.Context, pid int, local []unix.Iovec, remote []unix.RemoteIovec) error {
	for batch := range slices.Chunk(remote, mostExtents) {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, err := unix.ProcessVMWritev(pid, local[:len(batch)], batch, 0)
		for _, part := range batch {
			n -= part.Len
		}
		if err != nil || n != 0 {
			return os.NewSyscallError("process_vm_writev", cmp.Or(err, error(syscall.EFAULT)))
		}
		local = local[len(batch):]
	}
	return nil
}
