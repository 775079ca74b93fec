package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Rename gives a sandbox another name.
func (c *Client) Rename(ctx context.Context, sandbox, name string) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, sandboxPath(sandbox, "/rename"), wire.Rename{Name: name})
}
