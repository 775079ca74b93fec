package client

import (
	"context"
	"net/http"
	"net/url"

	"harness/mountd/wire"
)

// Sync gives the folder on the daemon's host and the guest's workspace each other's changes.
func (c *Client) Sync(ctx context.Context, sandbox string, request wire.Sync) (wire.Synced, error) {
	return ask[wire.Synced](ctx, c, http.MethodPost, sandboxPath(sandbox, "/sync"), request)
}

// LastSync repeats the answer to the last sync, or the notes of create.
func (c *Client) LastSync(ctx context.Context, sandbox string) (wire.Synced, error) {
	return ask[wire.Synced](ctx, c, http.MethodGet, sandboxPath(sandbox, "/sync"), nil)
}

// UndoSync puts back what a sync replaced or deleted on the daemon's host.
func (c *Client) UndoSync(ctx context.Context, request wire.UndoSync) (wire.Synced, error) {
	return ask[wire.Synced](ctx, c, http.MethodPost, "/sync/undo", request)
}

// Close stops a sandbox or, if it persists only its workspace, syncs and removes it.
func (c *Client) Close(ctx context.Context, sandbox string, request wire.Close) (wire.Closed, error) {
	return ask[wire.Closed](ctx, c, http.MethodPost, sandboxPath(sandbox, "/close"), request)
}

// Share mounts a folder of the daemon's host in the guest.
func (c *Client) Share(ctx context.Context, sandbox string, share wire.Share) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/shares"), share)
}

// Unshare ends the share at a guest's folder.
func (c *Client) Unshare(ctx context.Context, sandbox, folder string) error {
	return c.tell(ctx, http.MethodDelete, sandboxPath(sandbox, "/shares?guest="+url.QueryEscape(folder)), nil)
}
