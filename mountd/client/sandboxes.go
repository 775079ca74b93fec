package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"harness/mountd/wire"
)

// Create makes a running sandbox.
func (c *Client) Create(ctx context.Context, request wire.Create) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, "/sandboxes", request)
}

// Open returns a key's sandbox, running. It is made as asked if there is none.
func (c *Client) Open(ctx context.Context, request wire.Open) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, "/open", request)
}

// Sandboxes lists them by name. With labels, it lists those that have them all:
// each is a KEY=VALUE, or a KEY with any value.
func (c *Client) Sandboxes(ctx context.Context, labels ...string) ([]wire.Sandbox, error) {
	return ask[[]wire.Sandbox](ctx, c, http.MethodGet, withLabels("/sandboxes", labels), nil)
}

func withLabels(path string, labels []string) string {
	return strings.TrimSuffix(path+"?"+url.Values{"label": labels}.Encode(), "?")
}

// Sandbox describes one.
func (c *Client) Sandbox(ctx context.Context, sandbox string) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodGet, sandboxPath(sandbox, ""), nil)
}

// Pause saves the machine, and frees its memory. Any use resumes it.
func (c *Client) Pause(ctx context.Context, sandbox string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/pause"), nil)
}

// Resume wakes a paused sandbox.
func (c *Client) Resume(ctx context.Context, sandbox string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/resume"), nil)
}

// Stop shuts the guest down, and keeps its disk.
func (c *Client) Stop(ctx context.Context, sandbox string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/stop"), nil)
}

// Start boots a stopped sandbox, or wakes a paused one.
func (c *Client) Start(ctx context.Context, sandbox string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/start"), nil)
}

// Resize sizes the sandbox's terminal.
func (c *Client) Resize(ctx context.Context, sandbox string, size wire.Size) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/resize"), size)
}

// Console returns the last words of a sandbox's kernel and VMM.
func (c *Client) Console(ctx context.Context, sandbox string) (string, error) {
	return c.readText(ctx, sandboxPath(sandbox, "/console"))
}

// Describe returns the text of a sandbox's ctl: a key and a value on each line.
func (c *Client) Describe(ctx context.Context, sandbox string) (string, error) {
	return c.readText(ctx, sandboxPath(sandbox, "/ctl"))
}

// Ctl runs ctl lines on a sandbox, or on the daemon if sandbox is empty. It returns what help said.
func (c *Client) Ctl(ctx context.Context, sandbox, lines string) (help string, err error) {
	path := "/ctl"
	if sandbox != "" {
		path = sandboxPath(sandbox, path)
	}
	response, err := c.send(ctx, http.MethodPost, path, "text/plain", strings.NewReader(lines))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var done wire.CtlDone
	err = json.NewDecoder(response.Body).Decode(&done)
	return done.Help, err
}
