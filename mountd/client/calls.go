package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"harness/mountd/wire"
)

// These are the API's own bodies, as its OpenAPI document describes them.
type (
	Sandbox    = wire.Sandbox
	NewSandbox = wire.Create
	ByteSize   = wire.ByteSize
	Commit     = wire.Snapshot
	Branch     = wire.Branch
	Change     = wire.FileChange
	Token      = wire.Token
	NewToken   = wire.NewToken
)

// Create makes a running sandbox.
func (c *Client) Create(ctx context.Context, request NewSandbox) (Sandbox, error) {
	return post[Sandbox](ctx, c, "/sandboxes", request)
}

// Sandboxes lists them by name.
func (c *Client) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	return ask[[]Sandbox](ctx, c, http.MethodGet, "/sandboxes")
}

// Sandbox describes one, given its name or ID.
func (c *Client) Sandbox(ctx context.Context, sandbox string) (Sandbox, error) {
	return ask[Sandbox](ctx, c, http.MethodGet, sandboxPath(sandbox, ""))
}

// Remove destroys a sandbox and its history.
func (c *Client) Remove(ctx context.Context, sandbox string) error {
	_, err := ask[wire.Done](ctx, c, http.MethodDelete, sandboxPath(sandbox, ""))
	return err
}

// Fork makes a sandbox from a ref, or from this instant. An empty name is generated.
func (c *Client) Fork(ctx context.Context, sandbox, name, ref string) (Sandbox, error) {
	return post[Sandbox](ctx, c, sandboxPath(sandbox, "/forks"), wire.Fork{Name: name, Ref: ref})
}

// Ctl runs ctl lines on a sandbox, or on the daemon if sandbox is empty.
func (c *Client) Ctl(ctx context.Context, sandbox, lines string) error {
	path := "/ctl"
	if sandbox != "" {
		path = sandboxPath(sandbox, path)
	}
	response, err := c.send(ctx, http.MethodPost, path, "text/plain", strings.NewReader(lines))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Commit saves a sandbox, unless ifHead is given and head is no longer that.
func (c *Client) Commit(ctx context.Context, sandbox, message, ifHead string) (Commit, error) {
	return post[Commit](ctx, c, sandboxPath(sandbox, "/snapshots"), wire.Commit{Message: message, IfHead: ifHead})
}

// Commits lists the history of a ref, or with none all commits, newest first.
func (c *Client) Commits(ctx context.Context, sandbox, ref string) ([]Commit, error) {
	path := "/snapshots"
	if ref != "" {
		path += "?ref=" + url.QueryEscape(ref)
	}
	return ask[[]Commit](ctx, c, http.MethodGet, sandboxPath(sandbox, path))
}

// Branches lists a sandbox's branches by name.
func (c *Client) Branches(ctx context.Context, sandbox string) ([]Branch, error) {
	return ask[[]Branch](ctx, c, http.MethodGet, sandboxPath(sandbox, "/branches"))
}

// Diff lists the files that differ between two refs. An empty from is head, and
// an empty to is the live disk.
func (c *Client) Diff(ctx context.Context, sandbox, from, to string, withPatches bool) ([]Change, error) {
	query := url.Values{"from": {from}, "to": {to}, "patch": {strconv.FormatBool(withPatches)}}
	diff, err := ask[wire.Diff](ctx, c, http.MethodGet, sandboxPath(sandbox, "/diff?"+query.Encode()))
	return diff.Changes, err
}

// CreateToken makes a token. Only this answer holds its secret.
func (c *Client) CreateToken(ctx context.Context, request NewToken) (Token, error) {
	return post[Token](ctx, c, "/tokens", request)
}

// Tokens lists them, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return ask[[]Token](ctx, c, http.MethodGet, "/tokens")
}

// RevokeToken ends a token, given its ID.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, err := ask[wire.Done](ctx, c, http.MethodDelete, "/tokens/"+segment(id))
	return err
}
