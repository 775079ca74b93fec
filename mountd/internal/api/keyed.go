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

// turns is a lock for each key. The zero value is ready to use.
type turns struct {
	held sync.Map // key → chan struct{}, closed when the turn is over
}

func (t *turns) take(ctx context.Context, key string) (release func(), err error) {
	over := make(chan struct{})
	for {
		other, busy := t.held.LoadOrStore(key, over)
		if !busy {
			return func() {
				t.held.Delete(key)
				close(over)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
