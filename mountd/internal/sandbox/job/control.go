package job

import (
	"context"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/guest"
)

// attached waits until the job's process can be reached.
func (j *Job) attached(ctx context.Context) (*guest.Job, error) {
	var process *guest.Job
	var r record
	err := j.await(ctx, func() bool {
		process, r = j.process, j.record
		return process != nil || r.Status.Phase != Running
	})
	if err == nil && r.Status.Phase != Running {
		return nil, fs.Errorf(syscall.EPIPE, "job %s is not running (status: %s)", r.Name, r.Status)
	}
	return process, err
}

// Write sends input to a streamed job or a terminal. If ctx ends first, the
// bytes may still arrive.
func (j *Job) Write(ctx context.Context, p []byte) error {
	process, err := j.attached(ctx)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func(p []byte) {
		_, err := process.Write(p)
		done <- err
	}(append([]byte(nil), p...))
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CloseInput ends a streamed job's input, now and after any restore.
func (j *Job) CloseInput(ctx context.Context) error {
	j.update(func() { j.client = false })
	process, err := j.attached(ctx)
	if err != nil {
		return err
	}
	return process.CloseInput()
}

// Resize sizes the terminal of a running job.
func (j *Job) Resize(ctx context.Context, size guest.Size) error {
	process, err := j.attached(ctx)
	if err != nil {
		return err
	}
	return process.Resize(size)
}

// Signal reaches all of the job's processes, also those that outlived it.
func (j *Job) Signal(ctx context.Context, client *guest.Client, signal syscall.Signal) error {
	var r record
	if err := j.await(ctx, func() bool { r = j.record; return !j.starting }); err != nil {
		return err
	}
	if r.GuestID != "" {
		if err := client.Signal(ctx, r.GuestID, signal); fs.Errno(err) != syscall.ESRCH {
			return err
		}
		if r.Status.Phase == Running {
			return nil // it ended just now, which is what a kill is after
		}
	}
	return fs.Errorf(syscall.ESRCH, "job %s has no process to signal (status: %s)", r.Name, r.Status)
}

// firstLine makes a guest's words fit for a one-line status.
func firstLine(text string) string {
	if end := strings.IndexFunc(text, unicode.IsControl); end >= 0 {
		return text[:end]
	}
	return text
}
