package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// These are the bodies of the agent routes.
type (
	AgentSession  = wire.AgentSession
	AgentSettings = wire.AgentSettings
	Event         = wire.Event
	Harness       = wire.HarnessInfo
	Prompt        = wire.Prompt
)

// Harnesses lists the coding agents that the daemon knows.
func (c *Client) Harnesses(ctx context.Context) ([]Harness, error) {
	return ask[[]Harness](ctx, c, http.MethodGet, "/harnesses")
}

// OpenWorkspace is Open for an agent's sandbox. An empty key stands for that of
// the request's git remote and branch.
func (c *Client) OpenWorkspace(ctx context.Context, key string, request NewSandbox) (Sandbox, error) {
	return c.Open(ctx, workspaceKey(key, request), wire.WorkspacePrefix, request)
}

// HasWorkspace reports whether OpenWorkspace would find its sandbox made.
func (c *Client) HasWorkspace(ctx context.Context, key string, request NewSandbox) bool {
	_, err := ask[Sandbox](ctx, c, http.MethodGet, sandboxPath(KeyName(workspaceKey(key, request), wire.WorkspacePrefix), ""))
	return err == nil
}

func workspaceKey(key string, request NewSandbox) string {
	return cmp.Or(key, wire.RemoteKey(request.Git.URL, request.Git.Branch))
}

// SetAgent changes how a sandbox runs agents.
func (c *Client) SetAgent(ctx context.Context, sandbox string, change AgentSettings) error {
	_, err := post[AgentSettings](ctx, c, sandboxPath(sandbox, "/agent"), change)
	return err
}

// AgentSessions lists a sandbox's conversations.
func (c *Client) AgentSessions(ctx context.Context, sandbox string) ([]AgentSession, error) {
	return ask[[]AgentSession](ctx, c, http.MethodGet, sandboxPath(sandbox, "/agents"))
}

func sessionPath(sandbox, session string) string {
	return sandboxPath(sandbox, "/agents/"+segment(session))
}

// RemoveAgentSession removes one that is not in a turn.
func (c *Client) RemoveAgentSession(ctx context.Context, sandbox, session string) error {
	_, err := ask[wire.Done](ctx, c, http.MethodDelete, sessionPath(sandbox, session))
	return err
}

// TellAgentSession runs a line of a session's ctl.
func (c *Client) TellAgentSession(ctx context.Context, sandbox, session, line string) error {
	_, err := post[wire.Done](ctx, c, sessionPath(sandbox, session)+"/ctl", wire.Ctl{Line: line})
	return err
}

// Conversation hands a session's events so far to use.
func (c *Client) Conversation(ctx context.Context, sandbox, session string, use func(Event) error) error {
	response, err := c.send(ctx, http.MethodGet, sessionPath(sandbox, session)+"/events", "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = readEvents(response.Body, "", use)
	return err
}

// Prompt runs a turn, and hands its events to use as they come. The turn goes on if ctx ends.
func (c *Client) Prompt(ctx context.Context, sandbox string, prompt Prompt, use func(Event) error) error {
	prompt.Stream = nil
	text, err := json.Marshal(prompt)
	if err != nil {
		return err
	}
	response, err := c.send(ctx, http.MethodPost, "/v1/workspaces/"+segment(sandbox)+"/prompt", "application/json", bytes.NewReader(text))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	done, err := readEvents(response.Body, "data: ", use)
	if err == nil && !done {
		return fs.Errorf(syscall.EPIPE, "the daemon hung up during the turn, which goes on when it is back")
	}
	return err
}

// readEvents takes the lines that have the prefix, until one is [DONE].
func readEvents(body io.Reader, prefix string, use func(Event) error) (done bool, err error) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte(prefix))
		if !ok {
			continue
		}
		if string(data) == "[DONE]" {
			return true, nil
		}
		var event Event
		if err := json.Unmarshal(data, &event); err != nil {
			return false, fs.Errorf(syscall.EPROTO, "the daemon sent an event that cannot be read: %w", err)
		}
		if err := use(event); err != nil {
			return false, err
		}
	}
	return false, lines.Err()
}
