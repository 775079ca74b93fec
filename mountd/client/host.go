package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// DescribeHost returns the text of the root's ctl: a key and a value on each line.
func (c *Client) DescribeHost(ctx context.Context) (string, error) {
	return c.readText(ctx, "/ctl")
}

// Capabilities lists what works on the daemon's host.
func (c *Client) Capabilities(ctx context.Context) (wire.Capabilities, error) {
	return ask[wire.Capabilities](ctx, c, http.MethodGet, "/api/capabilities", nil)
}

// Check verifies every commit and chunk. Its error names those that are damaged.
func (c *Client) Check(ctx context.Context) error {
	return c.tell(ctx, http.MethodPost, "/check", nil)
}

// Images lists those in the daemon's cache.
func (c *Client) Images(ctx context.Context) ([]wire.Image, error) {
	return ask[[]wire.Image](ctx, c, http.MethodGet, "/images", nil)
}

// TagImage gives a built image another name.
func (c *Client) TagImage(ctx context.Context, name, as string) (wire.Image, error) {
	return ask[wire.Image](ctx, c, http.MethodPost, "/images/"+segment(name)+"/tags", wire.Tag{As: as})
}

// RemoveImage takes one out of the daemon's cache.
func (c *Client) RemoveImage(ctx context.Context, name string) error {
	return c.tell(ctx, http.MethodDelete, "/images/"+segment(name), nil)
}

// CreateToken makes a token. Only this answer holds its secret.
func (c *Client) CreateToken(ctx context.Context, request wire.NewToken) (wire.Token, error) {
	return ask[wire.Token](ctx, c, http.MethodPost, "/tokens", request)
}

// Tokens lists them, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]wire.Token, error) {
	return ask[[]wire.Token](ctx, c, http.MethodGet, "/tokens", nil)
}

// RevokeToken ends a token, given its ID.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.tell(ctx, http.MethodDelete, "/tokens/"+segment(id), nil)
}
