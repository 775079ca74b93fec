package vmfiles

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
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

	impatient atomic.Bool
	refused   chan struct{} // closed when an impatient disk has had no room for a write
	refuse    func()

	mu   sync.RWMutex
	view *cas.View // nil once detached
}

func newDisk(view *cas.View) *disk {
	d := &disk{size: view.Size(), view: view, detached: make(chan struct{}), refused: make(chan struct{})}
	d.refuse = sync.OnceFunc(func() { close(d.refused) })
	return d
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
		if err := call(d.view); !mustWait(err) || d.lacksRoom(err) {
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

func (d *disk) lacksRoom(err error) bool { return d.impatient.Load() && errors.Is(err, syscall.ENOSPC) }

// change refuses all that follows a refused change, so that the disk stays as a
// power cut would leave it, which its journal is made for.
func (d *disk) change(ctx context.Context, call func(*cas.View) error) error {
	select {
	case <-d.refused:
		return syscall.ENOSPC
	default:
	}
	err := d.use(ctx, call)
	if d.lacksRoom(err) {
		d.refuse()
	}
	return err
}

func (d *disk) Stat(context.Context) (fs.Attr, error) {
	attr := fileAttr(d.size, fs.Direct)
	attr.Blocks = d.size / 512
	return attr, nil
}

// Open with O_NONBLOCK makes the disk impatient: no write waits for room. That is
// for a disk that the host's own kernel mounts.
func (d *disk) Open(_ context.Context, flags int) (fs.Handle, error) {
	if flags&syscall.O_NONBLOCK != 0 {
		d.impatient.Store(true)
	}
	return d, nil
}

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
	err = d.change(ctx, func(view *cas.View) error {
		n, err = view.WriteAt(p, off)
		return err
	})
	return n, err
}

func (d *disk) Sync(ctx context.Context) error { return d.change(ctx, (*cas.View).Sync) }

// Allocate is how a guest's discards and zeroings arrive.
func (d *disk) Allocate(ctx context.Context, mode uint32, off, size int64) error {
	switch {
	case size > d.size-off:
		return syscall.EFBIG
	case mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0:
		return nil
	}
	return d.change(ctx, func(view *cas.View) error { return view.Zero(off, size) })
}
