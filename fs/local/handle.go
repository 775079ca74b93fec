package local

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// A handle is an open regular file.
type handle struct {
	fd       int
	flags    int
	uncached bool         // as in Root
	mode     sync.RWMutex // held for writing while the descriptor has O_DIRECT
}

func (n node) newHandle(fd, flags int) *handle {
	return &handle{fd: fd, flags: openFlags(flags), uncached: n.root.Uncached && flags&unix.O_APPEND == 0}
}

func (h *handle) Read(_ context.Context, p []byte, off int64) (int, error) {
	return h.transfer(unix.Pread, p, off)
}

// Write ignores off if the file was opened with O_APPEND, as pwrite(2) does.
func (h *handle) Write(_ context.Context, p []byte, off int64) (int, error) {
	return h.transfer(unix.Pwrite, p, off)
}

type transferCall func(fd int, p []byte, off int64) (int, error)

func (h *handle) transfer(call transferCall, p []byte, off int64) (int, error) {
	done := h.transferUncached(call, p, off)
	h.mode.RLock()
	defer h.mode.RUnlock()
	for done < len(p) {
		n, err := call(h.fd, p[done:], off+int64(done))
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return done, err
		}
		done += n
	}
	return done, nil
}

// transferUncached leaves what it cannot do, and any failure, to the usual way.
// It changes the flags of the one descriptor, since closing a second would tell
// inotify's watchers that the file is complete.
func (h *handle) transferUncached(call transferCall, p []byte, off int64) int {
	const large, page = 1 << 20, 4096
	if !h.uncached || len(p) < large || (uintptr(unsafe.Pointer(&p[0]))|uintptr(len(p))|uintptr(off))%page != 0 {
		return 0
	}
	h.mode.Lock()
	defer h.mode.Unlock()
	if h.setFlags(h.flags|unix.O_DIRECT) != nil {
		return 0
	}
	n, _ := call(h.fd, p, off)
	_ = h.setFlags(h.flags) // it had these before
	return max(n, 0)
}

func (h *handle) setFlags(flags int) error {
	_, err := unix.FcntlInt(uintptr(h.fd), unix.F_SETFL, flags)
	return err
}

func (h *handle) Stat(context.Context) (fs.Attr, error) { return stat(h.fd) }

func (h *handle) SetAttr(_ context.Context, change fs.Change) error { return setAttr(h.fd, change) }

func (h *handle) Sync(context.Context) error { return unix.Fsync(h.fd) }

func (h *handle) Allocate(_ context.Context, mode uint32, off, size int64) error {
	return unix.Fallocate(h.fd, mode, off, size)
}

func (h *handle) Close() error { return unix.Close(h.fd) }
