package vmfiles

import (
	"context"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/cas"
	"harness/fs"
)

// A disk is one VMM's way to a view, which outlives it. It is its own handle.
type disk struct {
	size     int64
	detached chan struct{}

	mu   sync.RWMutex
	view *cas.View // nil once detached
}

func newDisk(view *cas.View) *disk {
	return &disk{size: view.Size(), view: view, detached: make(chan struct{})}
}

// detach returns when the VMM can no longer change the view.
func (d *disk) detach() {
	close(d.detached)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.view = nil
}

// use makes a guest wait where an error would cost it its filesystem.
func (d *disk) use(ctx context.Context, call func(*cas.View) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for d.view != nil {
		if err := call(d.view); !mustWait(err) {
			return err
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-d.detached:
			return syscall.ESTALE
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return syscall.ESTALE
}

func (d *disk) Stat(context.Context) (fs.Attr, error) {
	attr := fileAttr(d.size, fs.Direct)
	attr.Blocks = d.size / 512
	return attr, nil
}

func (d *disk) Open(context.Context, int) (fs.Handle, error) { return d, nil }

func (d *disk) Close() error { return nil }

func (d *disk) Read(ctx context.Context, p []byte, off int64) (n int, err error) {
	err = d.use(ctx, func(view *cas.View) error {
		n, err = fs.ReadHandle(view).Read(ctx, p, off)
		return err
	})
	return n, err
}

func (d *disk) Write(ctx context.Context, p []byte, off int64) (n int, err error) {
	if off+int64(len(p)) > d.size {
		return 0, syscall.EFBIG
	}
	err = d.use(ctx, func(view *cas.View) error {
		n, err = view.WriteAt(p, off)
		return err
	})
	return n, err
}

func (d *disk) Sync(ctx context.Context) error { return d.use(ctx, (*cas.View).Sync) }

// Allocate is how a guest's discards and zeroings arrive.
func (d *disk) Allocate(ctx context.Context, mode uint32, off, size int64) error {
	switch {
	case size > d.size-off:
		return syscall.EFBIG
	case mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0:
		return nil
	}
	return d.use(ctx, func(view *cas.View) error { return view.Zero(off, size) })
}
