package gvisor

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

// A cache keeps checkpoints for a while after their last use, as a fork follows
// its capture at once, and many forks start from one commit.
type cache struct {
	life  time.Duration
	limit int64 // on the size of those that nothing uses

	mu      sync.Mutex
	entries map[cacheKey]*entry
	idle    []*entry // the oldest first
}

// A cacheKey names the memory too, unless the checkpoint was captured here. A
// commit from elsewhere could pair a known state with other pages.
type cacheKey struct {
	state  [sha256.Size]byte
	memory string
}

// An entry is closed once it has no user and has left the cache.
type entry struct {
	checkpoint
	key    cacheKey
	fill   func() error // makes the checkpoint, once
	closed func()       // may be nil

	users  int
	expiry *time.Timer
}

// add keeps a checkpoint that was just captured, with its caller as a user.
func (c *cache) add(e *entry, state []byte) {
	e.key, e.fill, e.users = cacheKey{state: sha256.Sum256(state)}, func() error { return nil }, 1
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[e.key] == nil {
		c.entries[e.key] = e
	}
}

// use returns the checkpoint of a state and a memory, and makes it if need be. release must follow.
func (c *cache) use(state []byte, memory string, assemble func(*checkpoint) error) (*entry, error) {
	key := cacheKey{state: sha256.Sum256(state)}
	c.mu.Lock()
	if c.entries[key] == nil {
		key.memory = memory
	}
	e := c.entries[key]
	if e == nil {
		e = &entry{key: key}
		e.fill = sync.OnceValue(func() error { return assemble(&e.checkpoint) })
		c.entries[key] = e
	}
	e.users++
	c.leaveIdle(e)
	c.mu.Unlock()
	if err := e.fill(); err != nil {
		c.drop(e)
		c.release(e)
		return nil, err
	}
	return e, nil
}

func (c *cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.users--; e.users > 0 {
		return
	}
	if c.entries[e.key] != e {
		go e.free()
		return
	}
	c.idle, e.expiry = append(c.idle, e), time.AfterFunc(c.life, func() { c.drop(e) })
	var size int64
	for _, kept := range slices.Backward(slices.Clone(c.idle)) {
		if size += kept.size; size > c.limit && kept != e || c.life == 0 {
			c.dropLocked(kept)
		}
	}
}

// drop lets nobody else find the entry. It may be repeated.
func (c *cache) drop(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropLocked(e)
}

func (c *cache) dropLocked(e *entry) {
	if c.entries[e.key] != e {
		return
	}
	delete(c.entries, e.key)
	if e.users == 0 {
		c.leaveIdle(e)
		go e.free() // which takes as long as a good part of a commit
	}
}

func (c *cache) leaveIdle(e *entry) {
	if i := slices.Index(c.idle, e); i >= 0 {
		e.expiry.Stop()
		c.idle = slices.Delete(c.idle, i, i+1)
	}
}

func (e *entry) free() {
	e.close()
	if e.closed != nil {
		e.closed()
	}
}
