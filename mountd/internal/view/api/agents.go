package api

import (
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

// No guest may prompt or approve, which is why those routes are for managing.
func agentRoutes() []route {
	const workspace, session = "/v1/workspaces/{id}", "/sandboxes/{id}/agents/{session}"
	all := []route{
		{"GET /harnesses", reading, "List the harnesses, and what each needs", gives(listHarnesses)},
		{"GET /sandboxes/{id}/agent", managing, "Get how a sandbox runs agents", gives(getAgentSettings)},
		{"POST /sandboxes/{id}/agent", administering, "Change how a sandbox runs agents", takes(http.StatusOK, setAgentSettings)},
		{"GET /sandboxes/{id}/agents", reading, "List the agents' sessions", gives(listSessions)},
		{"GET " + session, reading, "Describe a session", gives(getSession)},
		{"DELETE " + session, managing, "Remove a session", gives(deleteSession)},
		{"GET " + session + "/events", reading, "Get a session's conversation", streams("application/jsonl", serveConversation)},
		{"POST " + session + "/ctl", managing, "Run lines of a session's ctl", gives(writeSessionCtl).reading(reflect.TypeFor[wire.Ctl]())},
		{"POST " + session + "/check", writing, "Ask, as an agent's hook, whether a tool call may go ahead", streams(plainText, checkToolCall)},
		{"POST /v1/workspaces", managing, "Make a sandbox for an agent, or find that of a remote and branch", takes(http.StatusCreated, createWorkspace)},
		{"GET /v1/workspaces", reading, "List the sandboxes, as workspaces", gives(listWorkspaces)},
		{"GET " + workspace, reading, "Describe a workspace", gives(getWorkspace)},
		{"DELETE " + workspace, writing, "Remove a workspace", gives(deleteSandbox)},
		{"POST " + workspace + "/prompt", managing, "Run a turn, and stream its events or get its reply",
			streams(eventStream, promptWorkspace).reading(reflect.TypeFor[wire.Prompt]())},
		{"POST " + workspace + "/permission", managing, "Answer a tool call that waits", takes(http.StatusOK, answerPermission)},
		{"GET " + workspace + "/events", reading, "Stream the events after Last-Event-ID", streams(eventStream, serveEvents)},
	}
	for _, prefix := range []string{"POST /api/sandboxes/{id}", "POST /api/sandbox"} {
		all = append(all,
			route{prefix + "/prompt", managing, "Start an agent's turn", takes(http.StatusAccepted, acceptTask)},
			route{prefix + "/task", managing, "Start an agent's turn", takes(http.StatusAccepted, acceptTask)})
	}
	return all
}

func (q *request) team() *agent.Team { return q.Agents.Team(q.sandbox) }

func (q *request) session() (*agent.Session, error) {
	return q.team().Session(q.r.PathValue("session"))
}

func listHarnesses(q *request) ([]wire.HarnessInfo, error) { return q.Agents.Catalog.Describe(), nil }

// withHarnesses lists the harnesses that work here, and takes out the capabilities of the others.
func (s *Server) withHarnesses(list wire.Capabilities) wire.Capabilities {
	lacking := s.Agents.Catalog.Lacking()
	list.Capabilities = slices.DeleteFunc(list.Capabilities, func(c wire.Capability) bool { return slices.Contains(lacking, c.ID) })
	for _, h := range s.Agents.Catalog.All() {
		if slices.ContainsFunc(list.Capabilities, func(c wire.Capability) bool { return c.ID == h.ID }) {
			list.Harnesses = append(list.Harnesses, wire.Harness{ID: h.ID, Label: h.Label, MCP: h.MCP, Skills: h.Skills, Subagents: h.Subagents})
		}
	}
	return list
}

func (q *request) planAgent(plan *outside.Plan, settings wire.AgentSettings) error {
	if err := agent.Plan(&plan.Order, settings); err != nil {
		return err
	}
	return q.Agents.CheckHarness(plan.Settings.Agent.Harness)
}

func getAgentSettings(q *request) (wire.AgentSettings, error) { return q.team().Settings(), nil }

func setAgentSettings(q *request, body wire.AgentSettings) (wire.AgentSettings, error) {
	err := q.team().Configure(q.context(), body)
	return q.team().Settings(), err
}

func listSessions(q *request) ([]wire.AgentSession, error) {
	return describeAll(q.team().Sessions(), (*agent.Session).Describe), nil
}

func getSession(q *request) (wire.AgentSession, error) {
	s, err := q.session()
	if err != nil {
		return wire.AgentSession{}, err
	}
	return s.Describe(), nil
}

func deleteSession(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.team().Remove(q.r.PathValue("session"))
}

func serveConversation(q *request) error {
	s, err := q.session()
	if err != nil {
		return err
	}
	size, _ := s.StatEvents()
	q.w.Header().Set("Content-Type", "application/jsonl")
	_, err = io.Copy(q.w, io.NewSectionReader(s, 0, size))
	return err
}

func writeSessionCtl(q *request) (wire.Done, error) {
	s, err := q.session()
	if err != nil {
		return wire.Done{}, err
	}
	// Whoever may prompt may give all of a session's commands.
	return q.runLines(ctl.Session(s), func(_ context.Context, command ctl.Command, run func([]string) error) error {
		return run(command.Words)
	})
}

// checkToolCall gives a refusal as text too, since wget shows no other body.
func checkToolCall(q *request) error {
	if q.caller.guest != q.sandbox {
		return fs.Errorf(syscall.EPERM, "only the sandbox's own guest asks about its tool calls")
	}
	s, err := q.session()
	if err != nil {
		return err
	}
	call, err := q.readBody()
	if err != nil {
		return err
	}
	if err := s.Check(q.context(), call); err != nil {
		return q.sendText(err.Error())
	}
	return q.sendText("allow")
}

func answerPermission(q *request, body wire.Permission) (wire.Done, error) {
	behavior := strings.ToLower(body.Behavior)
	switch {
	case body.RequestID == "":
		return wire.Done{}, errMissing("request_id")
	case behavior != "allow" && behavior != "deny":
		return wire.Done{}, fs.Errorf(syscall.EINVAL, "behavior is %.40q, and must be allow or deny", body.Behavior)
	}
	return wire.Done{OK: true}, q.team().Answer(body.RequestID, behavior == "allow")
}

// prompt starts a turn as Session.Prompt does, in a session that it makes if need be.
func (q *request) prompt(body wire.Prompt) (*agent.Session, *agent.Turn, error) {
	if body.TimeoutMS < 0 || body.TimeoutMS > int64(math.MaxInt64/time.Millisecond) {
		return nil, nil, fs.Errorf(syscall.EINVAL, "timeout_ms: %d is out of range; 0 means the sandbox's", body.TimeoutMS)
	}
	if _, err := agent.CheckPrompt(body.Prompt); err != nil {
		return nil, nil, err
	}
	s, err := q.team().Open(body.ConversationID)
	if err != nil {
		return nil, nil, err
	}
	turn, err := s.Prompt(body.Prompt, agent.Options{Harness: body.Harness, Model: body.Model, MaxTurns: body.MaxTurns,
		Timeout: time.Duration(body.TimeoutMS) * time.Millisecond})
	if err != nil && body.ConversationID == "" {
		_ = q.team().Remove(s.Name()) // nobody has learnt its name
	}
	return s, turn, err
}

func acceptTask(q *request, body wire.Task) (wire.Accepted, error) {
	s, turn, err := q.prompt(wire.Prompt{Prompt: cmp.Or(body.Message, body.Prompt), Harness: body.Harness, ConversationID: body.SessionID,
		Model: body.Model, MaxTurns: body.MaxTurns, TimeoutMS: body.TimeoutMS})
	if err != nil {
		return wire.Accepted{}, err
	}
	return wire.Accepted{Accepted: true, RunID: turn.ID, SessionID: s.Name(), Status: "running", AcceptedAt: time.Now().Unix()}, nil
}
