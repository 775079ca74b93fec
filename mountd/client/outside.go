package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"harness/mountd/wire"
)

// These are more of the API's bodies.
type (
	Git        = wire.Git
	Image      = wire.Image
	NetEvent   = wire.NetEvent
	Port       = wire.Port
	Secret     = wire.Secret
	Settings   = wire.Settings
	SyncedFile = wire.SyncedFile
)

// Images lists those in the daemon's cache.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return ask[[]Image](ctx, c, http.MethodGet, "/images")
}

// RemoveImage takes one out of the daemon's cache.
func (c *Client) RemoveImage(ctx context.Context, name string) error {
	_, err := ask[wire.Done](ctx, c, http.MethodDelete, "/images/"+segment(name))
	return err
}

// KeyName returns the name of the sandbox that Open gives for a key.
func KeyName(key, prefix string) string { return wire.KeyName(key, prefix) }

// Open returns a key's sandbox, running. It is made as asked if there is none.
func (c *Client) Open(ctx context.Context, key, prefix string, request NewSandbox) (Sandbox, error) {
	return post[Sandbox](ctx, c, "/open", wire.Open{Key: key, Prefix: prefix, Create: request})
}

// Settings returns what ties a sandbox to the outside.
func (c *Client) Settings(ctx context.Context, sandbox string) (Settings, error) {
	return ask[Settings](ctx, c, http.MethodGet, sandboxPath(sandbox, "/settings"))
}

// Netlog lists what a guest was allowed and denied, oldest first.
func (c *Client) Netlog(ctx context.Context, sandbox string) ([]NetEvent, error) {
	return ask[[]NetEvent](ctx, c, http.MethodGet, sandboxPath(sandbox, "/netlog"))
}

func secretsPath(sandbox string) string {
	if sandbox == "" {
		return "/secrets"
	}
	return sandboxPath(sandbox, "/secrets")
}

// Secrets lists a sandbox's or, if sandbox is empty, those that all have.
func (c *Client) Secrets(ctx context.Context, sandbox string) ([]Secret, error) {
	return ask[[]Secret](ctx, c, http.MethodGet, secretsPath(sandbox))
}

// SetSecret makes or changes one. Nil hosts or a nil value stay as they are.
func (c *Client) SetSecret(ctx context.Context, sandbox, name string, hosts []string, value *string) error {
	text, err := json.Marshal(wire.SetSecret{Hosts: hosts, Value: value})
	if err == nil {
		_, err = exchange[wire.Done](ctx, c, http.MethodPut, secretsPath(sandbox)+"/"+segment(name), bytes.NewReader(text))
	}
	return err
}

// RemoveSecret removes one.
func (c *Client) RemoveSecret(ctx context.Context, sandbox, name string) error {
	_, err := ask[wire.Done](ctx, c, http.MethodDelete, secretsPath(sandbox)+"/"+segment(name))
	return err
}

// Forward leads a port of the daemon's loopback to the guest, and returns it as made.
func (c *Client) Forward(ctx context.Context, sandbox string, port Port) (Port, error) {
	return post[Port](ctx, c, sandboxPath(sandbox, "/ports"), port)
}

// Authorize lets an SSH public key log in to a sandbox.
func (c *Client) Authorize(ctx context.Context, sandbox, publicKey string) error {
	_, err := post[wire.SSHKey](ctx, c, sandboxPath(sandbox, "/ssh"), wire.SSHLogin{PublicKey: publicKey})
	return err
}

// DialSSH connects to a sandbox's SSH server, until ctx ends.
func (c *Client) DialSSH(ctx context.Context, sandbox string) (net.Conn, error) {
	socket, err := c.dialSocket(ctx, sandboxPath(sandbox, "/ssh/ws"))
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, socket, websocket.MessageBinary), nil
}

// Sync brings the workspace's changes to the daemon's host, or with dryRun only lists them.
func (c *Client) Sync(ctx context.Context, sandbox string, dryRun bool) ([]SyncedFile, error) {
	synced, err := post[wire.Synced](ctx, c, sandboxPath(sandbox, "/sync"), wire.Sync{DryRun: dryRun})
	return synced.Files, err
}
