package api

import "sync"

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
