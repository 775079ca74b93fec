package sandbox

import (
	"context"
	"crypto/rand"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
)

const maxComplaint = 1000

// A firstBytes keeps the start of what is written to it.
type firstBytes struct {
	kept  []byte
	limit int
}

func (f *firstBytes) Write(p []byte) (int, error) {
	f.kept = append(f.kept, p[:min(len(p), f.limit-len(f.kept))]...)
	return len(p), nil
}

// RunUnlisted runs a program of the daemon's own, which shows in no list of
// jobs. It is use of the sandbox, and wakes it.
func (s *Sandbox) RunUnlisted(ctx context.Context, args []string, limit time.Duration) error {
	client, release, err := s.use(ctx)
	if err != nil {
		return err
	}
	defer release()
	_, err = runUnlisted(ctx, client, guest.Command{Args: args, Timeout: limit}, 0)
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
	return runUnlisted(ctx, client, guest.Command{Args: args, Timeout: limit}, most)
}

// runUnlisted runs a command of the daemon's own, which is no job of the
// sandbox, and returns up to limit bytes of its output.
func runUnlisted(ctx context.Context, client *guest.Client, command guest.Command, limit int) ([]byte, error) {
	tooSlow := fs.Errorf(syscall.ETIMEDOUT, "the guest did not finish within %s; it may be busy, or short of memory", command.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, command.Timeout, tooSlow)
	defer cancel()
	command.ID, command.Dir = "harness/"+rand.Text(), "/"
	process, err := client.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	defer client.Release(command.ID)
	stdout, stderr := &firstBytes{limit: limit}, &firstBytes{limit: maxComplaint}
	ended := make(chan error, 1)
	go func() {
		exit, err := process.Copy(stdout, stderr)
		switch said := strings.TrimSpace(string(stderr.kept)); {
		case err != nil:
		case exit.TimedOut:
			err = tooSlow
		case exit != guest.Exit{}:
			err = fs.Errorf(syscall.EIO, "it failed in the guest, which said %q", said)
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return stdout.kept, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
