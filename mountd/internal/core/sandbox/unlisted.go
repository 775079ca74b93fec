package sandbox

import (
	"cmp"
	"context"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/machine"
)

// RunUnlisted runs a program of the daemon's own, which shows in no list of
// jobs. It is use of the sandbox, and wakes it.
func (s *Sandbox) RunUnlisted(ctx context.Context, args []string, limit time.Duration) error {
	return s.RunUnlistedAs(ctx, "root", args, limit)
}

// RunUnlistedAs is RunUnlisted for another user than root. The empty one is the sandbox's.
func (s *Sandbox) RunUnlistedAs(ctx context.Context, user string, args []string, limit time.Duration) error {
	client, release, err := s.use(ctx)
	if err != nil {
		return err
	}
	defer release()
	_, err = machine.Run(ctx, client, guest.Command{Args: args, User: cmp.Or(user, s.Info().Shape.User), Timeout: limit}, 0)
	return err
}

// ErrPaused is how Glance declines to wake a sandbox.
var ErrPaused = fs.Errorf(syscall.EAGAIN, "the sandbox is paused")

// Glance is RunUnlisted for a program that changes nothing. It returns up to
// most bytes of its output, wakes no sandbox, and keeps none from being idle.
func (s *Sandbox) Glance(ctx context.Context, args []string, limit time.Duration, most int) ([]byte, error) {
	var client *guest.Client
	look := func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.state.hasGuest() {
			client = s.link
			s.users++
			return nil
		}
		if s.state.isSaved() {
			return ErrPaused
		}
		return s.errStopped()
	}
	// A guest may be out of reach only for the length of a command.
	if look(ctx) != nil {
		if err := s.do(ctx, look); err != nil {
			return nil, err
		}
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.users--
	}()
	return Output(ctx, client, args, limit, most)
}

// Output is Glance for a hook, which is given the guest.
func Output(ctx context.Context, client *guest.Client, args []string, limit time.Duration, most int) ([]byte, error) {
	return machine.Run(ctx, client, guest.Command{Args: args, Timeout: limit}, most)
}
