package api

import (
	"context"
	"sync"
)

// A tally counts what is under way, by key. The zero value is ready to use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// enter reports false, and counts nothing, if the key has the most already.
func (t *tally) enter(key string, most int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[key] >= most {
		return false
	}
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[key]++
	return true
}

func (t *tally) leave(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[key]--; t.counts[key] == 0 {
		delete(t.counts, key)
	}
}

// semaphores holds one for each key. The zero value is ready to use.
type semaphores struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	holders chan struct{}
	members int // holding or waiting
}

// take waits until nobody else holds the key.
func (t *semaphores) take(ctx context.Context, key string) (release func(), err error) {
	return t.takeOneOf(ctx, key, 1)
}

// takeOneOf waits until fewer than most hold the key. A key always has the same most.
func (t *semaphores) takeOneOf(ctx context.Context, key string, most int) (release func(), err error) {
	q := t.join(key, most)
	select {
	case q.holders <- struct{}{}:
		return func() {
			<-q.holders
			t.leave(key)
		}, nil
	case <-ctx.Done():
		t.leave(key)
		return nil, ctx.Err()
	}
}

func (t *semaphores) join(key string, most int) *queue {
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

func (t *semaphores) leave(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[key].members--; t.queues[key].members == 0 {
		delete(t.queues, key)
	}
}
