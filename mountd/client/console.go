package client

import (
	"context"
	"io"
	"net/http"
)

// Console returns the last words of a sandbox's kernel and VMM.
func (c *Client) Console(ctx context.Context, sandbox string) (string, error) {
	response, err := c.send(ctx, http.MethodGet, sandboxPath(sandbox, "/console"), "", nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return string(text), err
}
