package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Keys describes those that Create and Set take.
func (c *Client) Keys(ctx context.Context) ([]wire.Key, error) {
	return ask[[]wire.Key](ctx, c, http.MethodGet, "/keys", nil)
}

// Settings returns the values of a sandbox's keys, its shares and its ports.
func (c *Client) Settings(ctx context.Context, sandbox string) (wire.Settings, error) {
	return ask[wire.Settings](ctx, c, http.MethodGet, sandboxPath(sandbox, "/settings"), nil)
}

// Set changes keys: all of them, or none.
func (c *Client) Set(ctx context.Context, sandbox string, keys wire.Keys) (wire.Changed, error) {
	return ask[wire.Changed](ctx, c, http.MethodPost, sandboxPath(sandbox, "/settings"), wire.Set{Keys: keys})
}

// Env changes the variables of later jobs.
func (c *Client) Env(ctx context.Context, sandbox string, change wire.Env) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/env"), change)
}

func secretsPath(sandbox string) string {
	if sandbox == "" {
		return "/secrets"
	}
	return sandboxPath(sandbox, "/secrets")
}

// Secrets lists a sandbox's or, if sandbox is empty, those that all have.
func (c *Client) Secrets(ctx context.Context, sandbox string) ([]wire.Secret, error) {
	return ask[[]wire.Secret](ctx, c, http.MethodGet, secretsPath(sandbox), nil)
}

// SetSecret makes or changes one.
func (c *Client) SetSecret(ctx context.Context, sandbox, name string, change wire.SetSecret) error {
	return c.tell(ctx, http.MethodPut, secretsPath(sandbox)+"/"+segment(name), change)
}

// RemoveSecret removes one.
func (c *Client) RemoveSecret(ctx context.Context, sandbox, name string) error {
	return c.tell(ctx, http.MethodDelete, secretsPath(sandbox)+"/"+segment(name), nil)
}
