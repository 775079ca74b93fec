package ops

import (
	"context"
	"errors"
	"path"
	"sync"
	"syscall"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

// maxWatches is how many a sandbox may have at once.
const maxWatches = 64

// ErrTooManyWatches is wrapped by the error for one more.
var ErrTooManyWatches = errors.New("too many watches")

// WatchFolder begins to watch a folder. Whoever gets the watch closes it.
type WatchFolder struct {
	OnEntry
	Recursive bool `json:"recursive,omitempty"`
}

// A Watch hears of changes in a folder, until its sandbox is checked out, stopped or removed.
type Watch struct {
	Path    string // absolute
	watch   *guest.Watch
	sandbox *sandbox.Sandbox
	release func()
}

func (r WatchFolder) run(c *call) (*Watch, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) (*Watch, error) {
		place, err := f.find(f.path, true)
		if err == nil {
			err = place.CheckFolder()
		}
		if err != nil {
			return nil, err
		}
		release, ok := c.quotaLocks.TryOneOf(c.sandbox.ID()+" watches", maxWatches)
		if !ok {
			return nil, fs.Errorf(syscall.EDQUOT, "%w: a sandbox has at most %d; stop some", ErrTooManyWatches, maxWatches)
		}
		watch, err := c.sandbox.WatchFolder(c.ctx, place.Path(), r.Recursive)
		if err != nil {
			release()
			return nil, err
		}
		return &Watch{Path: path.Clean(f.path), watch: watch, sandbox: c.sandbox, release: sync.OnceFunc(release)}, nil
	})
}

// Poll returns the changes since the last call, and wakes the sandbox if need be.
func (w *Watch) Poll(ctx context.Context) ([]guest.Change, error) {
	if err := w.sandbox.Wake(ctx); err != nil {
		return nil, err
	}
	return w.changes(ctx, false)
}

// Next waits for the next changes. It wakes no sandbox, and keeps none awake.
func (w *Watch) Next(ctx context.Context) ([]guest.Change, error) { return w.changes(ctx, true) }

func (w *Watch) changes(ctx context.Context, wait bool) ([]guest.Change, error) {
	changes, err := w.watch.Changes(ctx, wait)
	select {
	case <-w.Lost():
		if err != nil {
			err = fs.Errorf(syscall.ECANCELED, "the watch has ended, as its sandbox was checked out, stopped or removed; begin a new one")
		}
	default:
	}
	return changes, err
}

// Lost is closed when the watch has ended with its guest's link.
func (w *Watch) Lost() <-chan struct{} { return w.watch.Lost() }

// Close ends the watch.
func (w *Watch) Close() {
	w.watch.Close()
	w.release()
}
