package job

import (
	"context"
	"slices"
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

// send writes to the job's process. A guest that takes nothing can block the
// write for good, so it may still happen after ctx has ended.
func (j *Job) send(ctx context.Context, write func(*guest.Job) error) error {
	process, err := j.attached(ctx)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- write(process) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Write sends input to a streamed job or a terminal.
func (j *Job) Write(ctx context.Context, p []byte) error {
	input := slices.Clone(p)
	return j.send(ctx, func(process *guest.Job) error {
		_, err := process.Write(input)
		return err
	})
}

// CloseInput ends a streamed job's input, now and after any restore.
func (j *Job) CloseInput(ctx context.Context) error {
	j.update(func() { j.client = false })
	return j.send(ctx, (*guest.Job).CloseInput)
}

// Resize sizes the terminal of a running job.
func (j *Job) Resize(ctx context.Context, size guest.Size) error {
	return j.send(ctx, func(process *guest.Job) error { return process.Resize(size) })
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
