package fuse

import (
	"context"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// WithoutDevices lets a process use a mount that it serves. It runs call on a thread
// that has let go of this process's devices, sockets and pipes. The call may use only
// descriptors that it opens itself, and not through package os.
//
// No signal ends a wait for a mount, only the closing of the FUSE device. A thread
// that held the device would keep a killed process, its mounts and its locks for good.
func WithoutDevices(ctx context.Context, call func() error) error {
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
