package sandbox

import (
	"context"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/machine"
)

// A Service is the server of a running template.
type Service = machine.Service

// ServiceJob names the job that runs a Service's start command.
const ServiceJob = "start"

const (
	// settleWithoutCheck is how long a service with no check must last to count as ready.
	settleWithoutCheck = 2 * time.Second
	readyInterval      = 250 * time.Millisecond
)

// startService follows a boot, under the command lock.
func (s *Sandbox) startService() {
	service := s.record.Shape.Service
	if service.Start == "" {
		return
	}
	s.starts.Add(1)
	if earlier, err := s.jobs.Get(ServiceJob); err == nil {
		s.jobs.Remove(earlier)
	}
	j, err := s.jobs.New(ServiceJob)
	if err == nil {
		err = j.SetInput(job.Cmd, []byte(service.Start))
	}
	if err == nil {
		err = j.SetInput(job.Dir, []byte(service.Dir))
	}
	if err == nil {
		err = s.StartJob(j, job.Options{User: service.User, Service: true, By: s.asker.Who})
	}
	if err != nil {
		s.Report(fs.Errorf(fs.Errno(err), "the start command was not run: %w", err))
	}
}

// ServiceStarts counts the boots that ran a start command.
func (s *Sandbox) ServiceStarts() int64 { return s.starts.Load() }

// AwaitService waits until the server of a sandbox that has just booted is ready.
// A start command may exit with 0, and leave the server behind.
func (s *Sandbox) AwaitService(ctx context.Context) error {
	service := s.Info().Shape.Service
	j, err := s.jobs.Get(ServiceJob)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		if status, err := j.Wait(ctx); err == nil && status.ExitCode() != 0 {
			fail(fs.Errorf(syscall.ENOEXEC, "the start command ended with %s", status))
		}
	}()
	// This lets the job begin first.
	if err := s.Settle(ctx); err != nil {
		return context.Cause(ctx)
	}
	if service.Ready == "" {
		return pauseFor(ctx, settleWithoutCheck)
	}
	for deadline := time.Now().Add(service.Patience); ; {
		err := s.checkReady(ctx, service, max(time.Until(deadline), time.Second))
		if err == nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if time.Now().After(deadline) {
			return fs.Errorf(syscall.ETIMEDOUT, "the readiness check did not pass within %s: %s", service.Patience, err.Error())
		}
		if err := pauseFor(ctx, readyInterval); err != nil {
			return err
		}
	}
}

func pauseFor(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (s *Sandbox) checkReady(ctx context.Context, service Service, limit time.Duration) error {
	var client *guest.Client
	var defaults job.Defaults
	err := s.do(ctx, func(ctx context.Context) (err error) {
		if err = s.wake(ctx); err == nil {
			client = s.machine.Guest()
			defaults, err = s.jobDefaults(ctx)
		}
		return err
	})
	if err == nil {
		_, err = machine.Run(ctx, client, guest.Command{Script: []byte(service.Ready), Env: defaults.Env, Dir: service.Dir, User: service.User, Timeout: limit}, 0)
	}
	return err
}

// awaitFirstStart is AwaitService for a create, whose caller sees no output.
func (s *Sandbox) awaitFirstStart() error {
	err := s.AwaitService(s.host.ctx)
	if j, missing := s.jobs.Get(ServiceJob); err != nil && missing == nil {
		if said := lastWords(j.Stdout) + lastWords(j.Stderr); said != "" {
			return fs.Errorf(fs.Errno(err), "%w; its last output was %q", err, strings.TrimSpace(said))
		}
	}
	return err
}

func lastWords(output *job.Output) string {
	const most = 500
	window, text := output.Open(), make([]byte, most)
	n, _ := window.Read(text, max(0, window.Size()-most)) // the error that they go with matters more
	return string(text[:n])
}
