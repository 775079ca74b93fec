package api

import "harness/mountd/internal/ops"

func agentRoutes() []route {
	const session = "/sandboxes/{id}/agents/{session}"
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
