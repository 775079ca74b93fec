// Package keyed lets callers wait for one another by key. A key that nobody
// holds or waits for costs nothing.
package keyed

import (
	"context"
	"sync"
)

// Semaphores holds one for each key. The zero value is ready to use.
type Semaphores struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	holders chan struct{}
	members int // holding or waiting
}

// Take waits until nobody else holds the key.
func (t *Semaphores) Take(ctx context.Context, key string) (release func(), err error) {
	return t.TakeOneOf(ctx, key, 1)
}

// TakeOneOf waits until fewer than most hold the key. A key always has the same most.
func (t *Semaphores) TakeOneOf(ctx context.Context, key string, most int) (release func(), err error) {
	q := t.join(key, most)
	select {
	case q.holders <- struct{}{}:
		return t.releaser(q, key), nil
	case <-ctx.Done():
		t.leave(key)
		return nil, ctx.Err()
	}
}

// TryOneOf is TakeOneOf for a caller who does not wait.
func (t *Semaphores) TryOneOf(key string, most int) (release func(), ok bool) {
	q := t.join(key, most)
	select {
	case q.holders <- struct{}{}:
		return t.releaser(q, key), true
	default:
		t.leave(key)
		return nil, false
	}
}

func (t *Semaphores) releaser(q *queue, key string) func() {
	return func() {
		<-q.holders
		t.leave(key)
	}
}

func (t *Semaphores) join(key string, most int) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*queue{}
	}
	if t.queues[key] == nil {
		t.queues[key] = &queue{holders: make(chan struct{}, most)}
	}
	t.queues[key].members++
	return t.queues[key]
}

func (t *Semaphores) leave(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[key].members--; t.queues[key].members == 0 {
		delete(t.queues, key)
	}
}
