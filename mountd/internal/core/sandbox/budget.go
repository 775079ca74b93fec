package sandbox

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"harness/fs"
)

// removalTime is how long a reservation waits for memory that a removal is about
// to free. It has a bound because the removal may be queued behind the waiter.
const removalTime = 2 * time.Second

// A budget keeps the memory of running guests within Limits.Memory. A command
// reserves memory before it changes anything. When any command ends, its
// sandbox keeps only what its machine then has.
type budget struct {
	limit int64

	mu      sync.Mutex
	claims  map[*Sandbox]claim
	changed chan struct{} // closed and replaced when a claim shrinks
}

type claim struct {
	size    int64
	leaving bool // its sandbox is being removed
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, claims: map[*Sandbox]claim{}, changed: make(chan struct{})}
}

// reserve lets s have at least that much memory, or returns EDQUOT.
func (b *budget) reserve(s *Sandbox, size int64) error { return b.reserveEach([]*Sandbox{s}, size) }

// reserveEach is reserve for all of some sandboxes, or none.
func (b *budget) reserveEach(all []*Sandbox, size int64) error {
	deadline := time.After(removalTime)
	for {
		retry, err := b.tryReserve(all, size)
		if retry == nil {
			return err
		}
		select {
		case <-retry:
		case <-deadline:
			return err
		}
	}
}

// tryReserve also returns a channel if its refusal is only due to removals.
func (b *budget) tryReserve(all []*Sandbox, size int64) (retry <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var taken, leaving int64
	for other, c := range b.claims {
		if slices.Contains(all, other) {
			continue
		}
		taken += c.size
		if c.leaving {
			leaving += c.size
		}
	}
	needed := size * int64(len(all))
	if taken+needed <= b.limit {
		for _, s := range all {
			own := b.claims[s]
			b.claims[s] = claim{max(own.size, size), own.leaving}
		}
		return nil, nil
	}
	if taken-leaving+needed <= b.limit {
		retry = b.changed
	}
	who := all[0].Name() + " needs"
	if len(all) > 1 {
		who = fmt.Sprint(len(all), " more sandboxes need")
	}
	return retry, fs.Errorf(syscall.EDQUOT, "%s %s of memory, and running sandboxes have %s of the %s allowed; pause or remove some, or raise limits.memory in config.toml",
		who, FormatSize(needed), FormatSize(taken), FormatSize(b.limit))
}

// keep gives back all that s has beyond size.
func (b *budget) keep(s *Sandbox, size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.claims[s]
	switch {
	case own.size <= size:
		return
	case size == 0:
		delete(b.claims, s)
	default:
		b.claims[s] = claim{size, own.leaving}
	}
	close(b.changed)
	b.changed = make(chan struct{})
}

// markLeaving notes that the memory of s will soon be free.
func (b *budget) markLeaving(s *Sandbox) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own, ok := b.claims[s]; ok {
		b.claims[s] = claim{own.size, true}
	}
}

// unlock ends every command.
func (s *Sandbox) unlock(t ticket) {
	var size int64
	if s.machine != nil {
		size = s.record.Shape.Memory
	}
	s.host.budget.keep(s, size)
	t.unlock()
}
