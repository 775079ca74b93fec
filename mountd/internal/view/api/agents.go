package api

import (
	"reflect"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func agentRoutes() []route {
	const workspace, session = "/v1/workspaces/{id}", "/sandboxes/{id}/agents/{session}"
	return []route{
		{"GET /harnesses", "List the harnesses, and what each needs", asks(ops.Harnesses{})},
		{"GET /sandboxes/{id}/agent", "Get how a sandbox runs agents", asks(ops.Agent{})},
		{"POST /sandboxes/{id}/agent", "Change how a sandbox runs agents", asks(ops.SetAgent{})},
		{"GET /sandboxes/{id}/agents", "List the agents' sessions", asks(ops.Sessions{})},
		{"PUT " + session, "Make a session", asks(ops.MakeSession{}).creating()},
		{"GET " + session, "Describe a session", asks(ops.Session{})},
		{"DELETE " + session, "Remove a session", asks(ops.RemoveSession{})},
		{"POST " + session + "/settings", "Change a session's later turns", asks(ops.SetSession{})},
		{"POST " + session + "/permission", "Answer a tool call that waits, the oldest if none is named", asks(ops.Answer{})},
		{"POST " + session + "/cancel", "End the turn that a session is in", asks(ops.CancelTurn{})},
		{"GET " + session + "/events", "Get a session's conversation", asksThen(ops.Conversation{}, (*request).sendStream).sending("application/jsonl")},
		{"POST " + session + "/check", "Ask, as an agent's hook, whether a tool call may go ahead", handles(ops.CheckToolCall{}, checkToolCall).readingRaw().sending(plainText)},
		{"POST /v1/workspaces", "Make a sandbox for an agent, or find that of a remote and branch", asks(ops.MakeWorkspace{}).creating()},
		{"GET /v1/workspaces", "List the sandboxes, as workspaces", asks(ops.Workspaces{})},
		{"GET " + workspace, "Describe a workspace", asks(ops.Workspace{})},
		{"DELETE " + workspace, "Remove a workspace", asks(ops.Remove{})},
		{"POST " + workspace + "/prompt", "Run a turn, and stream its events or get its reply",
			handles(ops.Prompt{}, promptWorkspace).reading(reflect.TypeFor[wire.Prompt]()).sending(eventStream)},
		{"POST " + workspace + "/permission", "Answer a tool call that waits", asks(ops.Answer{})},
		{"GET " + workspace + "/events", "Stream the events after Last-Event-ID", asksThen(ops.Events{}, serveEvents).sending(eventStream)},
	}
}

// checkToolCall gives a refusal as text too, since wget shows no other body.
func checkToolCall(q *request) error {
	call, err := q.readBody()
	if err != nil {
		return err
	}
	verdict, err := ask(q, ops.CheckToolCall{OnSession: ops.OnSession{On: q.on(), Session: q.r.PathValue("session")}, Call: call})
	if err != nil {
		return err
	}
	return q.sendText(verdict)
}
