package client

import (
	"context"
	"net/http"

	"harness/mountd/wire"
)

// Harnesses lists the coding agents that the daemon knows.
func (c *Client) Harnesses(ctx context.Context) ([]wire.HarnessInfo, error) {
	return ask[[]wire.HarnessInfo](ctx, c, http.MethodGet, "/harnesses", nil)
}

// Agent returns how a sandbox runs agents.
func (c *Client) Agent(ctx context.Context, sandbox string) (wire.AgentSettings, error) {
	return ask[wire.AgentSettings](ctx, c, http.MethodGet, sandboxPath(sandbox, "/agent"), nil)
}

// SetAgent changes how a sandbox runs agents.
func (c *Client) SetAgent(ctx context.Context, sandbox string, change wire.AgentSettings) error {
	return c.tell(ctx, http.MethodPost, sandboxPath(sandbox, "/agent"), change)
}

func sessionPath(sandbox, session string) string {
	return sandboxPath(sandbox, "/agents/"+segment(session))
}

// Sessions lists a sandbox's conversations.
func (c *Client) Sessions(ctx context.Context, sandbox string) ([]wire.AgentSession, error) {
	return ask[[]wire.AgentSession](ctx, c, http.MethodGet, sandboxPath(sandbox, "/agents"), nil)
}

// Session describes one.
func (c *Client) Session(ctx context.Context, sandbox, session string) (wire.AgentSession, error) {
	return ask[wire.AgentSession](ctx, c, http.MethodGet, sessionPath(sandbox, session), nil)
}

// MakeSession makes one that has had no prompt.
func (c *Client) MakeSession(ctx context.Context, sandbox, session string) error {
	return c.tell(ctx, http.MethodPut, sessionPath(sandbox, session), nil)
}

// SetSession changes harness, model, max_turns or timeout for a session's later turns.
func (c *Client) SetSession(ctx context.Context, sandbox, session string, keys wire.Keys) error {
	return c.tell(ctx, http.MethodPost, sessionPath(sandbox, session)+"/settings", wire.Set{Keys: keys})
}

// RemoveSession removes one that is not in a turn.
func (c *Client) RemoveSession(ctx context.Context, sandbox, session string) error {
	return c.tell(ctx, http.MethodDelete, sessionPath(sandbox, session), nil)
}

// Answer allows or denies a tool call that waits: the session's oldest, if it names none.
func (c *Client) Answer(ctx context.Context, sandbox, session string, answer wire.Permission) error {
	return c.tell(ctx, http.MethodPost, sessionPath(sandbox, session)+"/permission", answer)
}

// CancelTurn ends the turn that a session is in.
func (c *Client) CancelTurn(ctx context.Context, sandbox, session string) error {
	return c.tell(ctx, http.MethodPost, sessionPath(sandbox, session)+"/cancel", nil)
}

func workspacePath(sandbox string) string { return "/v1/workspaces/" + segment(sandbox) }

// MakeWorkspace makes a sandbox for an agent, or finds that of a git remote and branch.
func (c *Client) MakeWorkspace(ctx context.Context, request wire.NewWorkspace) (wire.Workspace, error) {
	return ask[wire.Workspace](ctx, c, http.MethodPost, "/v1/workspaces", request)
}

// Workspaces lists the sandboxes, each with its agent and its repository.
func (c *Client) Workspaces(ctx context.Context) ([]wire.Workspace, error) {
	return ask[[]wire.Workspace](ctx, c, http.MethodGet, "/v1/workspaces", nil)
}

// Workspace describes one of those.
func (c *Client) Workspace(ctx context.Context, sandbox string) (wire.Workspace, error) {
	return ask[wire.Workspace](ctx, c, http.MethodGet, workspacePath(sandbox), nil)
}
