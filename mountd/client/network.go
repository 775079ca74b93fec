package client

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"harness/mountd/wire"
)

// Allow adds rules to a sandbox's network policy: all of them, or none.
func (c *Client) Allow(ctx context.Context, sandbox string, rules []string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/allow"), wire.Rules{Rules: rules})
}

// Deny is the opposite of Allow. It also cuts the connections that it forbids.
func (c *Client) Deny(ctx context.Context, sandbox string, rules []string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/deny"), wire.Rules{Rules: rules})
}

// Netlog lists what a guest was allowed and denied, oldest first.
func (c *Client) Netlog(ctx context.Context, sandbox string) ([]wire.NetEvent, error) {
	return ask[[]wire.NetEvent](ctx, c, http.MethodGet, sandboxPath(sandbox, "/netlog"), nil)
}

// Ports lists the forwarded ports.
func (c *Client) Ports(ctx context.Context, sandbox string) ([]wire.Port, error) {
	return ask[[]wire.Port](ctx, c, http.MethodGet, sandboxPath(sandbox, "/ports"), nil)
}

// Forward leads a port of the daemon's loopback to the guest, and returns it as made.
func (c *Client) Forward(ctx context.Context, sandbox string, port wire.Port) (wire.Port, error) {
	return ask[wire.Port](ctx, c, http.MethodPost, sandboxPath(sandbox, "/ports"), port)
}

// Unforward stops listening on a port of the daemon's host.
func (c *Client) Unforward(ctx context.Context, sandbox string, hostPort int) error {
	return c.tell(ctx, http.MethodDelete, sandboxPath(sandbox, "/ports/"+strconv.Itoa(hostPort)), nil)
}

// Proxy sends a request to an HTTP server on a guest's port. Of its URL only the path and the query count.
// The response is the guest's or, if that was not reached, the daemon's refusal. The caller closes its body.
func (c *Client) Proxy(ctx context.Context, sandbox string, port int, request *http.Request) (*http.Response, error) {
	to, err := url.Parse(c.base + sandboxPath(sandbox, "/port/"+strconv.Itoa(port)+request.URL.RequestURI()))
	if err != nil {
		return nil, err
	}
	request = request.Clone(ctx)
	request.URL, request.Host = to, ""
	maps.Copy(request.Header, c.header())
	response, err := c.http.Transport.RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return response, nil
}

// SSHKeys lists the public keys that may log in to a sandbox.
func (c *Client) SSHKeys(ctx context.Context, sandbox string) ([]wire.SSHKey, error) {
	return ask[[]wire.SSHKey](ctx, c, http.MethodGet, sandboxPath(sandbox, "/ssh"), nil)
}

// Authorize lets an SSH public key log in to a sandbox.
func (c *Client) Authorize(ctx context.Context, sandbox, publicKey string) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/ssh"), wire.SSHLogin{PublicKey: publicKey})
}

// Unauthorize takes a key's line or its fingerprint, and keeps it from logging in again.
func (c *Client) Unauthorize(ctx context.Context, sandbox, publicKey string) error {
	return c.tell(ctx, http.MethodDelete, sandboxPath(sandbox, "/ssh"), wire.SSHLogin{PublicKey: publicKey})
}

// DialSSH connects to a sandbox's SSH server, until ctx ends.
func (c *Client) DialSSH(ctx context.Context, sandbox string) (net.Conn, error) {
	return c.dialConn(ctx, sandboxPath(sandbox, "/ssh/ws"))
}
