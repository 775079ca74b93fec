package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"harness/mountd/wire"
)

// Exec runs a command to its end, and returns what it printed. Run streams instead.
func (c *Client) Exec(ctx context.Context, sandbox string, request wire.Exec) (wire.ExecResult, error) {
	return ask[wire.ExecResult](ctx, c, http.MethodPost, sandboxPath(sandbox, "/exec"), request)
}

func jobPath(sandbox, job string) string { return sandboxPath(sandbox, "/jobs/"+segment(job)) }

// Jobs lists a sandbox's.
func (c *Client) Jobs(ctx context.Context, sandbox string) ([]wire.Job, error) {
	return ask[[]wire.Job](ctx, c, http.MethodGet, sandboxPath(sandbox, "/jobs"), nil)
}

// Job describes one.
func (c *Client) Job(ctx context.Context, sandbox, job string) (wire.Job, error) {
	return ask[wire.Job](ctx, c, http.MethodGet, jobPath(sandbox, job), nil)
}

// MakeJob makes a named job, which waits for StartJob.
func (c *Client) MakeJob(ctx context.Context, sandbox string, request wire.NewJob) (wire.Job, error) {
	return ask[wire.Job](ctx, c, http.MethodPost, sandboxPath(sandbox, "/jobs"), request)
}

// StartJob starts a job, and returns at once.
func (c *Client) StartJob(ctx context.Context, sandbox, job string, request wire.StartJob) (wire.Job, error) {
	return ask[wire.Job](ctx, c, http.MethodPost, jobPath(sandbox, job)+"/start", request)
}

// WaitJob describes a job once it has ended.
func (c *Client) WaitJob(ctx context.Context, sandbox, job string) (wire.Job, error) {
	return ask[wire.Job](ctx, c, http.MethodGet, jobPath(sandbox, job)+"/wait", nil)
}

// JobOutput writes what is kept of all that a job has printed so far. The stream is "stdout" or "stderr".
func (c *Client) JobOutput(ctx context.Context, sandbox, job, stream string, w io.Writer) error {
	return c.JobOutputPart(ctx, sandbox, job, wire.OutputPart{Stream: stream}, w)
}

// JobOutputPart is JobOutput for the last lines, a range of bytes, or for what is yet to come.
func (c *Client) JobOutputPart(ctx context.Context, sandbox, job string, part wire.OutputPart, w io.Writer) error {
	query := url.Values{"stream": {part.Stream}}
	if part.Tail != nil {
		query.Set("tail", strconv.Itoa(*part.Tail))
	}
	for name, bound := range map[string]int64{"offset": part.Offset, "end": part.End} {
		if bound != 0 {
			query.Set(name, strconv.FormatInt(bound, 10))
		}
	}
	if part.Follow {
		query.Set("follow", "true")
	}
	return c.read(ctx, jobPath(sandbox, job)+"/output?"+query.Encode(), w)
}

// KillJob sends a signal to all of a job's processes.
func (c *Client) KillJob(ctx context.Context, sandbox, job string, request wire.KillJob) error {
	return c.tell(ctx, http.MethodPost, jobPath(sandbox, job)+"/kill", request)
}

// RemoveJob removes a job, and kills it if it is running.
func (c *Client) RemoveJob(ctx context.Context, sandbox, job string) error {
	return c.tell(ctx, http.MethodDelete, jobPath(sandbox, job), nil)
}
