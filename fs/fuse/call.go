package fuse

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
	"harness/fs/fuse/internal/proc"
)

const (
	// The kernel reports only a call's first signal, so later ones are polled.
	signalPoll = 20 * time.Millisecond
	// The signals of a caller in another PID namespace can't be seen. Once it
	// is interrupted, it is given up on after this long.
	unseenPatience = 10 * time.Second
	// The kernel discards a reply with a higher errno, and its caller hangs.
	maxErrno = 511
)

// A call is the context of one request. Any signal interrupts a request, but
// the context ends only if the caller is giving up. Most calls never wait, so
// the watching starts only when the tree asks for Done.
type call struct {
	thread      int
	caller      gofuse.Owner
	interrupted <-chan struct{}
	mounted     context.Context

	mu       sync.Mutex
	watched  context.Context
	answered bool
	unwatch  chan struct{}
}

// serve runs one request about the node that header names.
func (h *handler) serve(interrupted <-chan struct{}, header *gofuse.InHeader, op string, run func(*call, *inode) error) gofuse.Status {
	n, err := h.table.enter(header.NodeId)
	if err != nil {
		return gofuse.Status(fs.Errno(err))
	}
	defer h.table.calls.Done()
	c := &call{thread: int(header.Pid), caller: header.Owner, interrupted: interrupted, mounted: h.mounted}
	defer c.answer()
	return h.status(op, n, run(c, n))
}

func (h *handler) status(op string, n *inode, err error) gofuse.Status {
	switch kind := fs.Errno(err); {
	case kind == syscall.ENOSYS:
		// The kernel would stop sending this operation for the whole mount.
		return gofuse.ENOTSUP
	case kind > maxErrno, kind == syscall.EIO && !errors.Is(err, syscall.EIO):
		h.log.Error("file operation failed", "op", op, "path", h.table.path(n.place), "error", err)
		return gofuse.EIO
	default:
		return gofuse.Status(kind)
	}
}

func (c *call) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *call) Done() <-chan struct{} { return c.watch().Done() }

func (c *call) Err() error {
	select {
	case <-c.interrupted:
	case <-c.mounted.Done():
	default:
		return nil
	}
	return c.watch().Err()
}

// Value lets a derived context attach itself without a goroutine of its own.
func (c *call) Value(key any) any {
	if key == (fs.ProcessKey{}) {
		thread, _ := proc.ReadThread(c.thread)
		return thread.Process
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched == nil {
		return nil
	}
	return c.watched.Value(key)
}

func (c *call) watch() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.watched != nil:
	case c.answered:
		c.watched = context.Background()
	default:
		ctx, cancel := context.WithCancel(context.Background())
		c.watched, c.unwatch = ctx, make(chan struct{})
		go c.cancelIfGivenUp(cancel)
	}
	return c.watched
}

func (c *call) answer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = true
	if c.unwatch != nil {
		close(c.unwatch)
	}
}

func (c *call) cancelIfGivenUp(cancel context.CancelFunc) {
	if !c.awaitGivingUp() {
		return
	}
	// After the answer, the channel and the signals belong to another call.
	c.mu.Lock()
	answered := c.answered
	c.mu.Unlock()
	if !answered {
		cancel()
	}
}

func (c *call) awaitGivingUp() bool {
	select {
	case <-c.unwatch:
		return false
	case <-c.mounted.Done():
		return true
	case <-c.interrupted:
	}
	for since := time.Now(); ; {
		thread, err := proc.ReadThread(c.thread)
		if thread.GivingUp() || err != nil && time.Since(since) > unseenPatience {
			return true
		}
		select {
		case <-c.unwatch:
			return false
		case <-c.mounted.Done():
			return true
		case <-time.After(signalPoll):
		}
	}
}
