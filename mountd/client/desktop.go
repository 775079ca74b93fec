package client

import (
	"context"
	"io"
	"net/http"

	"harness/mountd/wire"
)

// Desktop runs lines of the ctl of a sandbox's desktop.
func (c *Client) Desktop(ctx context.Context, sandbox, lines string) error {
	_, err := post[wire.Done](ctx, c, sandboxPath(sandbox, "/desktop/ctl"), wire.Ctl{Line: lines})
	return err
}

// Screenshot returns a PNG of a sandbox's desktop.
func (c *Client) Screenshot(ctx context.Context, sandbox string) ([]byte, error) {
	response, err := c.send(ctx, http.MethodGet, sandboxPath(sandbox, "/desktop/screen.png"), "", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
