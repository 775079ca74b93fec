package inprocess

import "context"

// A Step is a call that a test can hold or fail.
type Step string

// The steps.
const (
	Boot    Step = "boot"
	Restore Step = "restore"
	Capture Step = "capture"
	Resume  Step = "resume"
)

// A Trap catches one call of a step, on any machine, before that has any effect.
type Trap struct {
	reached chan struct{}
	outcome chan error
}

// Hold makes the next call of a step wait for Release, or for its context to end.
// Several traps on one step catch its calls in turn.
func (b *Backend) Hold(step Step) *Trap {
	trap := &Trap{reached: make(chan struct{}), outcome: make(chan error, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.traps[step] = append(b.traps[step], trap)
	return trap
}

// Fail makes the next call of a step return err.
func (b *Backend) Fail(step Step, err error) { b.Hold(step).Release(err) }

// Reached is closed when a call has been caught.
func (t *Trap) Reached() <-chan struct{} { return t.reached }

// Release lets the call go on or, if err is not nil, fail with it. It is called once.
func (t *Trap) Release(err error) { t.outcome <- err }

func (b *Backend) pass(ctx context.Context, step Step) error {
	b.mu.Lock()
	traps := b.traps[step]
	b.traps[step] = traps[min(1, len(traps)):]
	b.mu.Unlock()
	if len(traps) == 0 {
		return ctx.Err()
	}
	close(traps[0].reached)
	select {
	case err := <-traps[0].outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
