package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Remove ends a sandbox, and the forks that its guest made. Restore undoes it.
func (c *Client) Remove(ctx context.Context, sandbox string) (wire.Removal, error) {
	return ask[wire.Removal](ctx, c, http.MethodDelete, sandboxPath(sandbox, ""), nil)
}

// Purge deletes a sandbox for good, whether or not it is removed.
func (c *Client) Purge(ctx context.Context, sandbox string) (wire.Removal, error) {
	return ask[wire.Removal](ctx, c, http.MethodPost, "/purge/"+segment(sandbox), nil)
}

// Removed lists the sandboxes that can be restored, the last removed first.
func (c *Client) Removed(ctx context.Context) ([]wire.Removed, error) {
	return ask[[]wire.Removed](ctx, c, http.MethodGet, "/removed", nil)
}

// Restore brings back the last sandbox that was removed with a name or an ID.
func (c *Client) Restore(ctx context.Context, sandbox string, request wire.Restore) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, "/removed/"+segment(sandbox)+"/restore", request)
}

// Drop takes a commit out of the history. Undrop undoes it.
func (c *Client) Drop(ctx context.Context, sandbox, ref string) (wire.Drop, error) {
	return ask[wire.Drop](ctx, c, http.MethodDelete, sandboxPath(sandbox, "/snapshots/"+segment(ref)), nil)
}

// Prune drops every commit that no branch or head leads to.
func (c *Client) Prune(ctx context.Context, sandbox string, request wire.Prune) (wire.Drop, error) {
	return ask[wire.Drop](ctx, c, http.MethodPost, sandboxPath(sandbox, "/prune"), request)
}

// Undrop brings dropped commits back, and lists them.
func (c *Client) Undrop(ctx context.Context, sandbox string, request wire.Undrop) ([]wire.Snapshot, error) {
	return ask[[]wire.Snapshot](ctx, c, http.MethodPost, sandboxPath(sandbox, "/undrop"), request)
}

// Reflog lists where head and the branches have been, and what was dropped, newest first.
func (c *Client) Reflog(ctx context.Context, sandbox string) ([]wire.Move, error) {
	return ask[[]wire.Move](ctx, c, http.MethodGet, sandboxPath(sandbox, "/reflog"), nil)
}

// GC deletes for good all that was removed or dropped, and gives back the space of what nothing needs.
func (c *Client) GC(ctx context.Context) (wire.Collected, error) {
	return ask[wire.Collected](ctx, c, http.MethodPost, "/gc", nil)
}

// Space accounts for the disk space that the daemon takes.
func (c *Client) Space(ctx context.Context) (wire.Space, error) {
	return ask[wire.Space](ctx, c, http.MethodGet, "/df", nil)
}
