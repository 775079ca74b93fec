package sandbox

import (
	"context"
	"sync"
)

// A Backlog is work whose client did not wait for it. It runs in order, and
// whatever comes later waits for it first. The zero value is ready to use.
//
// Work must pass on the context that it is given. With that, it waits neither
// for its own backlog nor for a sandbox's, which may be waiting for it.
type Backlog struct {
	order ticketLock
	// outer marks the host's, whose work may wait for a sandbox's backlog,
	// since none of that waits for the host's.
	outer bool

	mu          sync.Mutex
	last        <-chan struct{}
	lastCommand <-chan struct{}
}

// inBacklog is the context key of the Backlog whose work is running.
type inBacklog struct{}

// AddCommand queues ctl commands. The channel is closed when they are done.
func (b *Backlog) AddCommand(work func(context.Context)) <-chan struct{} { return b.add(work, true) }

// AddScript queues work that does not hold up access to files.
func (b *Backlog) AddScript(work func(context.Context)) <-chan struct{} { return b.add(work, false) }

func (b *Backlog) add(work func(context.Context), command bool) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.order.take()
	b.last = t.over
	if command {
		b.lastCommand = t.over
	}
	go func() {
		ctx := context.WithValue(context.Background(), inBacklog{}, b)
		_ = t.lock(ctx)
		defer t.unlock()
		work(ctx)
	}()
	return t.over
}

// Wait returns when all that was added before is done.
func (b *Backlog) Wait(ctx context.Context) error { return b.wait(ctx, &b.last) }

func (b *Backlog) waitForCommands(ctx context.Context) error { return b.wait(ctx, &b.lastCommand) }

func (b *Backlog) wait(ctx context.Context, field *<-chan struct{}) error {
	if own, ok := ctx.Value(inBacklog{}).(*Backlog); ok && (own == b || !own.outer) {
		return nil
	}
	b.mu.Lock()
	last := *field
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
