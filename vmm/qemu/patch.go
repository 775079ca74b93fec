package qemu

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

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
	return withoutDevices(ctx, func() error { return scatter(ctx, m.pid, local, remote) })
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

// withoutDevices runs call, which must use no descriptor, on a thread that has
// let go of this process's devices, sockets and pipes.
//
// Writing a page first reads it from the memory file, which this process may
// serve. No signal ends that wait, only the closing of the FUSE device. A thread
// that held the device would keep a killed process, its mounts and its locks for good.
func withoutDevices(ctx context.Context, call func() error) error {
	open, err := descriptors()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go onDisposableThread(func() {
		// This only unshares, which a container's filter may not let unshare itself do.
		if err := unix.CloseRange(math.MaxInt32, math.MaxInt32, unix.CLOSE_RANGE_UNSHARE); err != nil {
			done <- os.NewSyscallError("close_range", err)
			return
		}
		for _, fd := range open {
			// The runtime's poller is of none of these types, and any thread may use it.
			var stat unix.Statx_t
			if fd > syscall.Stderr && unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat) == nil &&
				slices.Contains([]uint16{unix.S_IFCHR, unix.S_IFSOCK, unix.S_IFIFO}, stat.Mode&unix.S_IFMT) {
				_ = unix.Close(fd)
			}
		}
		done <- call()
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func descriptors() (open []int, err error) {
	dir, err := os.Open("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil {
			open = append(open, fd)
		}
	}
	return open, err
}

// onDisposableThread runs call on a thread that ends with the calling goroutine. The
// main thread never ends, so it is kept busy while another is found.
func onDisposableThread(call func()) {
	runtime.LockOSThread()
	if unix.Gettid() != unix.Getpid() {
		call()
		return
	}
	defer runtime.UnlockOSThread()
	found := make(chan struct{})
	go onDisposableThread(func() {
		close(found)
		call()
	})
	<-found
}
