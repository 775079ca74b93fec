package sandbox

import (
	"context"
	"sync"
)

// A queue gives out turns in the order they were reserved. Reserving never
// waits, so a call that must return at once can still hold its place.
type queue struct {
	mu   sync.Mutex
	last chan struct{}
}

type turn struct {
	previous, over chan struct{}
}

func (q *queue) reserve() turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := turn{previous: q.last, over: make(chan struct{})}
	q.last = t.over
	return t
}

// wait returns nil when the turn has come, and end must then follow. If ctx
// ends first, the turn is passed on.
func (t turn) wait(ctx context.Context) error {
	err := await(ctx, t.previous)
	if err != nil {
		go func() {
			<-t.previous
			t.end()
		}()
	}
	return err
}

func (t turn) end() { close(t.over) }
