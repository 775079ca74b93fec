package envd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/ops"
)

// A processMessage is one of the stream that follows a process.
type processMessage struct {
	Event processEvent `json:"event"`
}

// A processEvent has one of its fields.
type processEvent struct {
	Start     *started `json:"start,omitempty"`
	Data      *printed `json:"data,omitempty"`
	End       *ended   `json:"end,omitempty"`
	Keepalive *empty   `json:"keepalive,omitempty"`
}

type started struct {
	PID int `json:"pid"`
}

type printed struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	PTY    []byte `json:"pty,omitempty"`
}

type ended struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// relay sends a process's PID, its output and its end. The output waits on the
// daemon's disk, so a slow client costs no memory.
func relay(r rpc, process ops.Followed, sendMessage func(*processMessage) error) error {
	defer process.Close()
	var sending sync.Mutex
	send := func(event processEvent) error {
		sending.Lock()
		defer sending.Unlock()
		return sendMessage(&processMessage{event})
	}
	if err := send(processEvent{Start: &started{process.Job.PID()}}); err != nil {
		return err
	}
	asStdout := func(p []byte) *printed { return &printed{Stdout: p} }
	if process.Job.HasTerminal() {
		asStdout = func(p []byte) *printed { return &printed{PTY: p} }
	}
	group, ctx := errgroup.WithContext(r.ctx)
	group.Go(func() error { return copyOutput(ctx, process.Stdout, asStdout, send) })
	group.Go(func() error {
		return copyOutput(ctx, process.Stderr, func(p []byte) *printed { return &printed{Stderr: p} }, send)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	status, err := process.Wait(r.ctx)
	if err != nil {
		return err
	}
	end, err := endOf(status)
	if err != nil {
		return err
	}
	return send(processEvent{End: end})
}

func copyOutput(ctx context.Context, from *job.Reader, wrap func([]byte) *printed, send func(processEvent) error) error {
	for buffer := make([]byte, 32<<10); ctx.Err() == nil; {
		n, err := within(ctx, keepaliveEvery, func(ctx context.Context) (int, error) { return from.Read(ctx, buffer) })
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errQuiet):
			err = send(processEvent{Keepalive: &empty{}})
		case err == nil:
			err = send(processEvent{Data: wrap(buffer[:n])})
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

var errQuiet = errors.New("nothing has come for a while")

// within gives errQuiet if wait has nothing to tell in that time.
func within[Out any](ctx context.Context, limit time.Duration, wait func(context.Context) (Out, error)) (Out, error) {
	soon, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	out, err := wait(soon)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = errQuiet
	}
	return out, err
}

// endOf words an end as E2B does, whose exit code for any signal is -1.
func endOf(status job.Status) (*ended, error) {
	switch status.Phase {
	case job.Exited:
		end := &ended{ExitCode: status.Number, Exited: true, Status: fmt.Sprintf("exit status %d", status.Number)}
		if status.Number != 0 {
			end.Error = end.Status
		}
		return end, nil
	case job.Signaled:
		text := "signal: " + syscall.Signal(status.Number).String()
		return &ended{ExitCode: -1, Status: text, Error: text}, nil
	case job.TimedOut:
		return nil, fs.Errorf(syscall.ETIMEDOUT, "the command ran out of time, and was killed")
	case job.Lost:
		return nil, fs.Errorf(syscall.ECANCELED, ops.JobLost)
	default:
		return nil, fs.Errorf(syscall.EIO, "the command failed: %s", status.Reason)
	}
}
