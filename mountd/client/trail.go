package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

func trailPath(sandbox, rest string, after int64) string {
	path := "/events" + rest + "?after=" + strconv.FormatInt(after, 10)
	if sandbox == "" {
		return path
	}
	return sandboxPath(sandbox, path)
}

// Trail returns the audit trail of a sandbox, which may have been removed, or for
// "" the daemon's. It begins after the event of that ID; 0 gives all.
func (c *Client) Trail(ctx context.Context, sandbox string, after int64) ([]wire.TrailEvent, error) {
	return ask[[]wire.TrailEvent](ctx, c, http.MethodGet, trailPath(sandbox, "", after), nil)
}

// FollowTrail hands use what Trail returns, and then each event as it comes,
// until ctx ends. If the daemon hangs up, the error is EPIPE.
func (c *Client) FollowTrail(ctx context.Context, sandbox string, after int64, use func(wire.TrailEvent) error) error {
	response, err := c.send(ctx, http.MethodGet, trailPath(sandbox, "/stream", after), "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadBytes('\n')
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fs.Errorf(syscall.EPIPE, "the daemon has hung up: %w", err)
		}
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if !isData {
			continue
		}
		var event wire.TrailEvent
		if err := json.Unmarshal(data, &event); err != nil {
			return fs.Errorf(syscall.EPROTO, "the daemon sent an event that cannot be read: %w", err)
		}
		if err := use(event); err != nil {
			return err
		}
	}
}
