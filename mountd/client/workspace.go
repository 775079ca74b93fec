package client

import (
	"context"
	"net/http"
	"net/url"

	"harness/mountd/wire"
)

// Sync brings the workspace's changes to the daemon's host.
func (c *Client) Sync(ctx context.Context, sandbox string, request wire.Sync) (wire.Synced, error) {
	return ask[wire.Synced](ctx, c, http.MethodPost, sandboxPath(sandbox, "/sync"), request)
}

// Close stops a sandbox or, if it persists only its workspace, syncs and removes it.
func (c *Client) Close(ctx context.Context, sandbox string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/close"), nil)
}

// Share mounts a folder of the daemon's host in the guest.
func (c *Client) Share(ctx context.Context, sandbox string, share wire.Share) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/shares"), share)
}

// Unshare ends the share at a guest's folder.
func (c *Client) Unshare(ctx context.Context, sandbox, folder string) error {
	return c.tell(ctx, http.MethodDelete, sandboxPath(sandbox, "/shares?guest="+url.QueryEscape(folder)), nil)
}
