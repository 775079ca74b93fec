package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Stats measures a sandbox, and does not wake it.
func (c *Client) Stats(ctx context.Context, sandbox string) (wire.Stats, error) {
	return ask[wire.Stats](ctx, c, http.MethodGet, sandboxPath(sandbox, "/stats"), nil)
}

// Top is Stats for all that Sandboxes lists.
func (c *Client) Top(ctx context.Context, labels ...string) ([]wire.Stats, error) {
	return ask[[]wire.Stats](ctx, c, http.MethodGet, withLabels("/stats", labels), nil)
}
