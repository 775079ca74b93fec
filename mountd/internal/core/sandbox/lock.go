package sandbox

import (
	"context"
	"sync"
)

// A ticketLock is held in the order that its tickets were taken. Taking one
// never waits, so a call that must return at once can still keep its place.
type ticketLock struct {
	mu   sync.Mutex
	last chan struct{}
}

type ticket struct {
	previous, over chan struct{}
}

func (l *ticketLock) take() ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := ticket{previous: l.last, over: make(chan struct{})}
	l.last = t.over
	return t
}

// lock returns nil when the lock is held, and unlock must then follow. If ctx
// ends first, the ticket is given up.
func (t ticket) lock(ctx context.Context) error {
	err := await(ctx, t.previous)
	if err != nil {
		go func() {
			<-t.previous
			t.unlock()
		}()
	}
	return err
}

func (t ticket) unlock() { close(t.over) }
