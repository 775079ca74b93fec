package guest

import (
	"sync"
	"time"

	"harness/guest/internal/protocol"
)

const (
	clockCheckTime = 2 * time.Second
	// minClockJump is above what a busy host puts between two readings.
	minClockJump = time.Second
)

// A clockKeeper sets the guest's clock when the host's has jumped. It does so
// when the host wakes from sleep, during which its guests count no time.
type clockKeeper struct {
	mu      sync.Mutex
	running bool          // the guest is awake, and no freeze was asked for since
	skew    time.Duration // of the host's clock, when the guest's last followed a jump
	since   time.Time
}

func (k *clockKeeper) setRunning(running bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running = running
}

// follow calls set if the host's clock has jumped. For a guest that is not
// running, that waits until it is.
func (k *clockKeeper) follow(now time.Time, set func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Only the wall clock, which Round(0) picks, counts the time asleep.
	skew := now.Round(0).Sub(k.since) - now.Sub(k.since)
	if k.running && (skew-k.skew).Abs() >= minClockJump {
		k.skew = skew
		set()
	}
}

// keepClock runs as long as the link. It sends nothing unless the clock jumps,
// so an idle guest stays idle.
func (c *Client) keepClock() {
	for {
		// All links look at the same moments, so that hundreds wake the daemon only once.
		next := time.Until(time.Now().Truncate(clockCheckTime).Add(clockCheckTime))
		select {
		case <-c.link.Done():
			return
		case <-time.After(min(next, clockCheckTime)):
		}
		// To every init, a thaw of a running guest only sets the clock.
		now := time.Now()
		c.clock.follow(now, func() { c.control.post(protocol.Thaw, &protocol.Request{Clock: now.UnixNano()}) })
	}
}
