package client

import (
	"bytes"
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Desktop uses the pointer, the keyboard or the browser of a sandbox's desktop.
func (c *Client) Desktop(ctx context.Context, sandbox string, action wire.DesktopAction) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/desktop/actions"), action)
}

// DescribeDesktop returns the text of the desktop's ctl, which has its width and height.
func (c *Client) DescribeDesktop(ctx context.Context, sandbox string) (string, error) {
	return c.readText(ctx, sandboxPath(sandbox, "/desktop/ctl"))
}

// Screenshot returns a PNG of a sandbox's desktop.
func (c *Client) Screenshot(ctx context.Context, sandbox string) ([]byte, error) {
	var picture bytes.Buffer
	err := c.read(ctx, sandboxPath(sandbox, "/desktop/screen.png"), &picture)
	return picture.Bytes(), err
}
