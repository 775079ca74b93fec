package sandbox

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// A machine that has failed this often within the window is left alone for a while.
const (
	breakerFailures = 3
	breakerWindow   = 5 * time.Minute
	breakerRest     = 30 * time.Second
)

// A RetryError refuses a call on a sandbox that keeps failing.
type RetryError struct {
	After time.Duration
}

func (e RetryError) Error() string {
	return fmt.Sprintf("the sandbox has failed %d times or more within %s; retry in %s, or check out a commit",
		breakerFailures, breakerWindow, e.After)
}

// Unwrap gives the error's kind.
func (RetryError) Unwrap() error { return syscall.EAGAIN }

// A breaker keeps mere use from booting a machine again and again. A checkout
// is a remedy, and passes it.
type breaker struct {
	failures []time.Time
}

func (b *breaker) note(now time.Time) {
	b.failures = append(slices.DeleteFunc(b.failures, func(at time.Time) bool { return now.Sub(at) > breakerWindow }), now)
}

func (b *breaker) check(now time.Time) error {
	if len(b.failures) < breakerFailures {
		return nil
	}
	left := breakerRest - now.Sub(b.failures[len(b.failures)-1])
	if left <= 0 {
		return nil
	}
	return RetryError{After: (left + time.Second - 1).Truncate(time.Second)}
}
