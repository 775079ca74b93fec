package pid1

import (
	"context"
	"time"
)

// timeoutStep is the most that a restore under gVisor takes from a timeout.
const timeoutStep = 500 * time.Millisecond

// afterRunning calls expired once the guest has run for that long.
func afterRunning(limit time.Duration, expired func()) (stop func()) {
	if !underGVisor() {
		timer := time.AfterFunc(limit, expired)
		return func() { timer.Stop() }
	}
	// At a restore its clock gains all the time since the commit. A ticker drops those ticks.
	ctx, stop := context.WithCancel(context.Background())
	steps := limit/timeoutStep + 1
	ticker := time.NewTicker((limit + steps - 1) / steps)
	go func() {
		defer ticker.Stop()
		for range steps {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
		expired()
	}()
	return stop
}
