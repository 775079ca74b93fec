package sandbox

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"harness/fs"
)

const (
	minTTL = time.Second
	// A timer stands still while the host is suspended, so none waits longer than this.
	longestTTLTimer = time.Minute
	// ttlRetry is the wait after a removal or a pause that failed.
	ttlRetry = 10 * time.Minute
)

// A TTL ends a sandbox that nobody has ended.
type TTL struct {
	Length time.Duration `json:"length,omitempty"` // 0 for none
	Pauses bool          `json:"pauses,omitempty"` // in place of a removal
	// Deadline is the core's to set. Clearing it starts the Length afresh.
	Deadline time.Time `json:"deadline,omitzero"`
	// By is whom the removal is put down to, as in RemoveOptions.
	By string `json:"by,omitempty"`
}

func (t TTL) check() error {
	if t.Length != 0 && t.Length < minTTL {
		return fs.Errorf(syscall.EINVAL, "ttl is %s, and must be off or at least %s", t.Length, minTTL)
	}
	return nil
}

// Removes reports whether the sandbox will be removed in the end.
func (t TTL) Removes() bool { return t.Length > 0 && !t.Pauses }

func (t TTL) due() bool { return !t.Deadline.IsZero() && !time.Now().Before(t.Deadline) }

// An Expirer is an Extension that has work to do before a TTL removes a sandbox.
type Expirer interface {
	// Expiring is called under no lock. An error keeps the sandbox for now.
	Expiring(context.Context, *Sandbox) error
}

// settleDeadline is part of every change of a record.
func (r *record) settleDeadline() {
	ttl := &r.Settings.TTL
	// Only the daemon's exit has paused one that resumes at the start.
	atRest := r.State != Running && !r.ResumeAtStart
	switch {
	case ttl.Length == 0 || r.Unprovisioned || r.Throwaway || ttl.Pauses && atRest:
		ttl.Deadline = time.Time{}
	case ttl.Deadline.IsZero():
		ttl.Deadline = time.Now().Add(ttl.Length).UTC()
	}
}

// spareBackup turns off the ttls that would remove what a backup was opened for,
// and push work as old as the backup. It comes before any command.
func (h *Host) spareBackup() error {
	for _, s := range h.List() {
		if h.FromBackup && s.record.Settings.TTL.Removes() {
			if err := s.update(func(r *record) { r.Settings.TTL = TTL{} }); err != nil {
				return err
			}
		}
	}
	return nil
}

// watchDeadline makes the timer follow the record and the state.
func (s *Sandbox) watchDeadline() { s.checkDeadlineAfter(0) }

func (s *Sandbox) checkDeadlineAfter(least time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deadline != nil {
		s.deadline.Stop()
	}
	if at := s.record.Settings.TTL.Deadline; !at.IsZero() && !s.state.isFinal() {
		s.deadline = time.AfterFunc(max(least, min(time.Until(at), longestTTLTimer)), s.checkDeadline)
	}
}

func (s *Sandbox) checkDeadline() {
	if !s.Info().Settings.TTL.due() {
		s.watchDeadline()
		return
	}
	h := s.host
	h.mu.Lock()
	defer h.mu.Unlock()
	// What expire does changes the record, which sets the timer again.
	if h.ctx.Err() != nil || h.sandboxes[s.Name()] != s || !s.expiring.CompareAndSwap(false, true) {
		return
	}
	h.background.Go(func() {
		err := s.expire(AskedBy(h.ctx, Asker{Action: "ttl"}))
		var wait time.Duration
		if err != nil && h.ctx.Err() == nil && s.Listed() {
			wait = ttlRetry
			s.warnIf(err, "ending a sandbox whose ttl is over failed")
			s.Report(fmt.Errorf("its ttl is over, and harness will try again in %d minutes: %w", ttlRetry/time.Minute, err))
			s.Tell(Happening{Action: "ttl-over", Err: err})
		}
		s.expiring.Store(false)
		s.checkDeadlineAfter(wait)
	})
}

// expire takes its turn among the commands, so a new ttl that was asked for in time holds.
func (s *Sandbox) expire(ctx context.Context) error {
	if err := s.Settle(ctx); err != nil {
		return err
	}
	if ttl := s.Info().Settings.TTL; ttl.due() && ttl.Removes() {
		err := s.host.extensions.try(func(e Extension) error {
			if expirer, ok := e.(Expirer); ok {
				return expirer.Expiring(ctx, s)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	var removal <-chan Removal
	err := s.do(ctx, func(ctx context.Context) (err error) {
		switch ttl := s.record.Settings.TTL; {
		case !ttl.due():
			return nil
		case ttl.Pauses:
			return s.pauseForTTL(ctx)
		default:
			s.Tell(Happening{Action: "ttl-over", Facts: Facts{"ttl": ttl.Length.String()}})
			removal, err = s.RemoveLater(ctx, RemoveOptions{By: ttl.By})
			return err
		}
	})
	if removal != nil {
		if err := (<-removal).Err; err != nil {
			s.host.Report(err)
		}
	}
	return err
}

func (s *Sandbox) pauseForTTL(ctx context.Context) error {
	s.noticeCrash()
	if s.state.hasGuest() {
		return s.pause(ctx, false)
	}
	// It has crashed, and its next use may boot it.
	return s.update(func(r *record) { r.Settings.TTL.Deadline = time.Time{} })
}
