package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// Remotes lists the daemon's remotes.
func (c *Client) Remotes(ctx context.Context) ([]wire.Remote, error) {
	return ask[[]wire.Remote](ctx, c, http.MethodGet, "/remotes", nil)
}

// RemoteSandboxes lists the names of a remote's sandboxes.
func (c *Client) RemoteSandboxes(ctx context.Context, remote string) ([]string, error) {
	return ask[[]string](ctx, c, http.MethodGet, "/remotes/"+segment(remote)+"/sandboxes", nil)
}

// AddRemote adds a bucket or a folder.
func (c *Client) AddRemote(ctx context.Context, request wire.AddRemote) error {
	return c.tell(ctx, http.MethodPost, "/remotes", request)
}

// RemoveRemote forgets one. What is in it stays.
func (c *Client) RemoveRemote(ctx context.Context, remote string) error {
	return c.tell(ctx, http.MethodDelete, "/remotes/"+segment(remote), nil)
}

// Push sends a sandbox's branches to a remote.
func (c *Client) Push(ctx context.Context, sandbox string, request wire.Push) (wire.Pushed, error) {
	return ask[wire.Pushed](ctx, c, http.MethodPost, sandboxPath(sandbox, "/push"), request)
}

// CommitAndPush commits, and pushes to a remote that is given by name or by URL.
func (c *Client) CommitAndPush(ctx context.Context, sandbox string, request wire.OperatorSnapshot) (wire.OperatorSnapshotted, error) {
	return ask[wire.OperatorSnapshotted](ctx, c, http.MethodPost, "/api"+sandboxPath(sandbox, "/snapshot"), request)
}

// Pull brings a sandbox's branches up to a remote's.
func (c *Client) Pull(ctx context.Context, sandbox string, request wire.Pull) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, sandboxPath(sandbox, "/pull"), request)
}

// Clone makes a running sandbox from a remote's.
func (c *Client) Clone(ctx context.Context, request wire.Clone) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, "/clone", request)
}

// Fetch downloads all that clones lack.
func (c *Client) Fetch(ctx context.Context) error {
	return c.tell(ctx, http.MethodPost, "/fetch", nil)
}

// Import makes a running sandbox from an export. The order's Source and Lazy are not used.
func (c *Client) Import(ctx context.Context, file io.Reader, order wire.Clone) (wire.Sandbox, error) {
	query := url.Values{"name": {order.Name}, "branch": {order.Branch}, "backend": {order.Backend}, "net": {order.Net},
		"boot": {strconv.FormatBool(order.Boot)}}
	var made wire.Sandbox
	response, err := c.send(ctx, http.MethodPut, "/import?"+query.Encode(), "application/x-tar", file)
	if err != nil {
		return made, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&made)
	return made, err
}

// Export writes a sandbox's history, one commit or its files. After an error,
// what it has written is not whole.
// It returns notes on what stays behind.
func (c *Client) Export(ctx context.Context, sandbox, ref, format string, w io.Writer) (notes []string, err error) {
	query := url.Values{"ref": {ref}, "format": {format}}
	response, err := c.sendWith(ctx, http.MethodGet, sandboxPath(sandbox, "/export?"+query.Encode()), http.Header{"Te": {"trailers"}}, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return nil, fs.Errorf(fs.Errno(err), "the export was cut short: %w", err)
	}
	if text := response.Trailer.Get(wire.ArchiveError); text != "" {
		reason := wire.ErrorOf(syscall.EIO)
		_ = json.Unmarshal([]byte(text), &reason)
		return nil, reason.Err()
	}
	return response.Header.Values(wire.NoteHeader), nil
}
