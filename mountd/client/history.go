package client

import (
	"context"
	"net/http"
	"net/url"

	"harness/mountd/wire"
)

// Commit saves a sandbox, and advances its branch.
func (c *Client) Commit(ctx context.Context, sandbox string, request wire.Commit) (wire.Snapshot, error) {
	return ask[wire.Snapshot](ctx, c, http.MethodPost, sandboxPath(sandbox, "/snapshots"), request)
}

// Commits lists the history of a ref, or with none all commits, newest first.
func (c *Client) Commits(ctx context.Context, sandbox, ref string) ([]wire.Snapshot, error) {
	return ask[[]wire.Snapshot](ctx, c, http.MethodGet, sandboxPath(sandbox, "/snapshots?ref="+url.QueryEscape(ref)), nil)
}

// Resolve describes the commit that a ref names.
func (c *Client) Resolve(ctx context.Context, sandbox, ref string) (wire.Snapshot, error) {
	return ask[wire.Snapshot](ctx, c, http.MethodGet, sandboxPath(sandbox, "/snapshots/"+segment(ref)), nil)
}

// Branches lists a sandbox's branches by name.
func (c *Client) Branches(ctx context.Context, sandbox string) ([]wire.Branch, error) {
	return ask[[]wire.Branch](ctx, c, http.MethodGet, sandboxPath(sandbox, "/branches"), nil)
}

// Branch describes one.
func (c *Client) Branch(ctx context.Context, sandbox, name string) (wire.Branch, error) {
	return ask[wire.Branch](ctx, c, http.MethodGet, sandboxPath(sandbox, "/branches/"+segment(name)), nil)
}

// MakeBranch makes a branch, moves one, or switches to a new one.
func (c *Client) MakeBranch(ctx context.Context, sandbox string, request wire.NewBranch) (wire.Branch, error) {
	return ask[wire.Branch](ctx, c, http.MethodPost, sandboxPath(sandbox, "/branches"), request)
}

// DeleteBranch deletes a branch, and leaves its commits.
func (c *Client) DeleteBranch(ctx context.Context, sandbox, name string) error {
	return c.tell(ctx, http.MethodDelete, sandboxPath(sandbox, "/branches/"+segment(name)), nil)
}

// Checkout puts the machine back at a commit.
func (c *Client) Checkout(ctx context.Context, sandbox string, request wire.Checkout) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, sandboxPath(sandbox, "/branch"), request)
}

// Fork makes a running copy of a sandbox, as it is now or was at a commit.
func (c *Client) Fork(ctx context.Context, sandbox string, request wire.Fork) (wire.Sandbox, error) {
	return ask[wire.Sandbox](ctx, c, http.MethodPost, sandboxPath(sandbox, "/forks"), request)
}

// ForkMany makes numbered forks from one instant or commit: all of them, or none.
func (c *Client) ForkMany(ctx context.Context, sandbox string, request wire.ForkMany) ([]wire.Sandbox, error) {
	return ask[[]wire.Sandbox](ctx, c, http.MethodPost, sandboxPath(sandbox, "/forks/batch"), request)
}
