package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// Map runs a command in many forks, and tells report of each as it ends. If ctx
// ends or report fails, the daemon removes the forks that it has not kept.
func (c *Client) Map(ctx context.Context, sandbox string, request wire.Map, report func(wire.MapResult) error) (wire.Mapped, error) {
	return follow[wire.Mapped](ctx, c, sandboxPath(sandbox, "/map"), request, report)
}

// Bisect finds the first commit in whose fork a command fails, and tells report of each test.
func (c *Client) Bisect(ctx context.Context, sandbox string, request wire.Bisect, report func(wire.BisectResult) error) (wire.Bisected, error) {
	return follow[wire.Bisected](ctx, c, sandboxPath(sandbox, "/bisect"), request, report)
}

func follow[Sum, Result any](ctx context.Context, c *Client, path string, body any, report func(Result) error) (none Sum, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return none, err
	}
	response, err := c.send(ctx, http.MethodPost, path, "application/json", bytes.NewReader(text))
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line wire.Progress[Result, Sum]
		switch err := lines.Decode(&line); {
		case err != nil && ctx.Err() != nil:
			return none, ctx.Err()
		case err != nil:
			return none, fs.Errorf(syscall.EIO, "the daemon broke off (%w); the forks that it had not kept are removed, at the latest when it starts again", err)
		case line.Error != nil:
			return none, line.Err()
		case line.Done != nil:
			return *line.Done, nil
		case line.Result != nil:
			if err := report(*line.Result); err != nil {
				return none, err
			}
		}
	}
}
