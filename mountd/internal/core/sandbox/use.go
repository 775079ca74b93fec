package sandbox

import (
	"context"
	"sync"
	"time"

	"harness/fs/ninep"
	"harness/guest"
)

// use returns the running guest, waking it if need be. Calls into a running
// guest do not queue: a commit only delays them for as long as it is frozen.
func (s *Sandbox) use(ctx context.Context) (client *guest.Client, release func(), err error) {
	for {
		s.mu.Lock()
		current, client, why := s.state, s.link, s.why
		if current == running {
			s.users++
		}
		s.mu.Unlock()
		if current == running {
			return client, sync.OnceFunc(s.endUse), nil
		}
		if current == silent {
			return nil, nil, why
		}
		woken := make(chan error, 1)
		go func() { woken <- s.do(ctx, s.wake) }()
		select {
		case err = <-woken:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

func (s *Sandbox) endUse() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	s.lastUsed = time.Now()
}

func (s *Sandbox) setLink(link *guest.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = link
}

// drainTime is how long calls under way get to finish before a pause.
const drainTime = 2 * time.Second

// halt closes the guest to use, and lets the calls under way finish.
func (s *Sandbox) halt() error {
	s.meter.note()
	if err := s.enter(halting, nil); err != nil {
		return err
	}
	for deadline := time.Now().Add(drainTime); s.inUse() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (s *Sandbox) inUse() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.users > 0
}

// awake reports whether the guest can be used without waking it.
func (s *Sandbox) awake() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.hasGuest()
}

// Files is a ninep.Source of the guest's root disk.
func (s *Sandbox) Files(ctx context.Context) (*ninep.Client, func(), error) {
	if err := s.Backlog.waitForCommands(ctx); err != nil {
		return nil, nil, err
	}
	return s.filesNow(ctx)
}

func (s *Sandbox) filesNow(ctx context.Context) (*ninep.Client, func(), error) {
	client, release, err := s.use(ctx)
	if err != nil {
		return nil, nil, err
	}
	files, err := client.Files(ctx)
	if err != nil {
		release()
		return nil, nil, err
	}
	return files, release, nil
}

// touch counts as use, and starts the idle time afresh.
func (s *Sandbox) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUsed = time.Now()
	s.checkIdleIn(s.record.Settings.Idle)
}

// checkIdleIn is called with s.mu held.
func (s *Sandbox) checkIdleIn(wait time.Duration) {
	if s.idle != nil {
		s.idle.Stop()
	}
	if wait > 0 {
		s.idle = time.AfterFunc(wait, func() { s.doLater(s.pauseIfIdle, func(error) {}) })
	}
}

func (s *Sandbox) pauseIfIdle(ctx context.Context) error {
	limit := s.record.Settings.Idle
	if !s.state.hasGuest() || limit == 0 {
		return nil
	}
	if s.jobs.Busy() || s.inUse() {
		s.touch()
		return nil
	}
	s.mu.Lock()
	left := limit - time.Since(s.lastUsed)
	s.checkIdleIn(left)
	s.mu.Unlock()
	if left > 0 {
		return nil
	}
	if err := s.pause(ctx, false); err != nil {
		s.warnIf(err, "pausing an idle sandbox failed")
		s.touch()
	}
	return nil
}
