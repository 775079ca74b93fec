package machine

import (
	"sync/atomic"
	"time"
)

// Waits are the times that saves and restores have spent outside the daemon, in all.
// The rest of their time is the daemon's own.
type Waits struct {
	Guest time.Duration // for guests to freeze, thaw, connect and wake
	VMM   time.Duration // for VMMs to start
	// Starts is what those starts took, also while nothing waited for them.
	Starts time.Duration
}

type waitClocks struct{ guest, vmm, starts stopwatch }

// A stopwatch adds up times, from any goroutine.
type stopwatch struct{ atomic.Int64 }

func (s *stopwatch) since(began time.Time) { s.Add(int64(time.Since(began))) }

func (s *stopwatch) time(step func()) {
	defer s.since(time.Now())
	step()
}

// awaitedStart counts a VMM's start, or part of one, that a restore waits for.
func (w *waitClocks) awaitedStart(began time.Time) {
	w.vmm.since(began)
	w.starts.since(began)
}

// Waits may be called at any time.
func (p *Pool) Waits() Waits {
	w := &p.waits
	return Waits{Guest: time.Duration(w.guest.Load()), VMM: time.Duration(w.vmm.Load()), Starts: time.Duration(w.starts.Load())}
}
