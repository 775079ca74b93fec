package sandbox

import (
	"context"
	"sync"
)

// A Backlog is work whose client did not wait for it. It runs in order, and
// whatever comes later waits for it first. The zero value is ready to use.
type Backlog struct {
	order ticketLock

	mu          sync.Mutex
	last        <-chan struct{}
	lastCommand <-chan struct{}
}

// AddCommand queues ctl commands. The channel is closed when they are done.
func (b *Backlog) AddCommand(work func()) <-chan struct{} { return b.add(work, true) }

// AddScript queues work that does not hold up access to files.
func (b *Backlog) AddScript(work func()) <-chan struct{} { return b.add(work, false) }

func (b *Backlog) add(work func(), command bool) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.order.take()
	if b.last = t.over; command {
		b.lastCommand = t.over
	}
	go func() {
		_ = t.lock(context.Background())
		defer t.unlock()
		work()
	}()
	return t.over
}

// Wait returns when all that was added before is done.
func (b *Backlog) Wait(ctx context.Context) error {
	b.mu.Lock()
	last := b.last
	b.mu.Unlock()
	return await(ctx, last)
}

func (b *Backlog) waitForCommands(ctx context.Context) error {
	b.mu.Lock()
	last := b.lastCommand
	b.mu.Unlock()
	return await(ctx, last)
}

// await waits for done to be closed. What is done already, or nil, counts even
// if ctx has ended.
func await(ctx context.Context, done <-chan struct{}) error {
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	default:
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
