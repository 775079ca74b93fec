package api

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// The routes under /v1 serve both our own clients and those of the HarnessBox server.
// One answer has the fields of both. Where a field would differ, a workspace that
// was asked for in HarnessBox's words has this label, and answers in those words.
const clientLabel, harnessBox = "client", "harnessbox"

func harnessBoxRoutes() []route {
	const workspace = "/v1/workspaces/{id}"
	described := reflect.TypeFor[workspaceAnswer]()
	making := func(native bool) endpoint {
		return handles(ops.MakeWorkspace{}, func(q *request) error { return makeWorkspace(q, native) }).
			reading(reflect.TypeFor[workspaceRequest]()).giving(described).creating()
	}
	return []route{
		{"POST /v1/workspaces", "Make a sandbox for an agent, or find that of a remote and branch", making(true)},
		{"POST /v1/workspaces/create", "Make a new sandbox for an agent", making(false)},
		{"GET /v1/workspaces", "List the sandboxes, as workspaces", asksThen(ops.Workspaces{}, listWorkspaces).giving(reflect.SliceOf(described))},
		{"GET " + workspace, "Describe a workspace", asksThen(ops.Workspace{}, (*request).sendWorkspace).giving(described)},
		{"DELETE " + workspace, "Remove a workspace", asks(ops.Remove{})},
		{"POST " + workspace + "/pause", "Save the machine, and free its memory", asksThen(ops.Pause{}, sendChangedWorkspace).giving(described)},
		{"POST " + workspace + "/resume", "Run a stopped or paused workspace", asksThen(ops.Start{}, sendChangedWorkspace).giving(described)},
		{"POST " + workspace + "/stop", "Shut the guest down, and keep its disk", asksThen(ops.Stop{}, sendNothing).answering(http.StatusNoContent)},
		{"POST " + workspace + "/files", "Replace a file, or make it (201)",
			handles(ops.WriteFile{}, uploadToWorkspace).reading(reflect.TypeFor[workspaceFile]()).giving(reflect.TypeFor[wire.File]())},
		{"POST " + workspace + "/prompt", "Run a turn, and stream its events or get its reply",
			handles(ops.Prompt{}, promptWorkspace).reading(reflect.TypeFor[workspacePrompt]()).sending(eventStream)},
		{"POST " + workspace + "/permission", "Answer a tool call that waits", asks(ops.Answer{})},
		{"GET " + workspace + "/events", "Stream the events after Last-Event-ID", asksThen(ops.Events{}, serveEvents).sending(eventStream)},
		{"GET " + workspace + "/history", "Get the stored events, up to ?limit= of those after ?after_sequence=", asksThen(ops.Events{}, serveHistory).sending(eventStream)},
		{"GET " + workspace + "/conversations", "List the agents' sessions", asksAndShows(ops.Sessions{}, describeConversations)},
		{"GET /v1/harnesses", "List the harnesses", asksAndShows(ops.Harnesses{}, nameHarnesses)},
	}
}

type workspaceAnswer struct {
	wire.Workspace
	SessionID     string `json:"session_id"`
	WorkspaceName string `json:"workspace_name"`
	Status        string `json:"status"`        // as HarnessBox 0.3.0 names states
	RuntimeState  string `json:"runtime_state"` // as later versions do
	ErrorMessage  string `json:"error_message,omitempty"`
}

func describeWorkspace(w wire.Workspace, s wire.Sandbox) workspaceAnswer {
	described := workspaceAnswer{Workspace: w, SessionID: w.ID, WorkspaceName: w.Name, ErrorMessage: s.Error}
	switch {
	case s.Status == "starting":
		described.Status, described.RuntimeState = "starting", "starting"
	case s.Status == "error":
		described.Status, described.RuntimeState = "failed", "error"
	case s.State == "running":
		described.Status, described.RuntimeState = "active", "active"
	case s.State == "paused":
		described.Status, described.RuntimeState = "paused", "paused"
	default:
		described.Status, described.RuntimeState = "failed", "dead"
	}
	if isHarnessBox(s.Labels) {
		described.State = described.RuntimeState
	}
	return described
}

func isHarnessBox(labels map[string]string) bool { return labels[clientLabel] == harnessBox }

func (q *request) sendWorkspace(w wire.Workspace) error {
	s, err := ask(q, ops.Sandbox{On: ops.On{Sandbox: w.ID}})
	if err != nil {
		return err
	}
	return q.send(describeWorkspace(w, s))
}

func sendChangedWorkspace(q *request, s wire.Sandbox) error {
	w, err := ask(q, ops.Workspace{On: q.on()})
	if err != nil {
		return err
	}
	return q.send(describeWorkspace(w, s))
}

func sendNothing(q *request, _ wire.Sandbox) error {
	q.w.WriteHeader(q.route.status)
	return nil
}

func listWorkspaces(q *request, all []wire.Workspace) error {
	sandboxes, err := ask(q, ops.Sandboxes{})
	if err != nil {
		return err
	}
	byID := map[string]wire.Sandbox{}
	for _, s := range sandboxes {
		byID[s.ID] = s
	}
	described := []workspaceAnswer{}
	for _, w := range all {
		if s, remains := byID[w.ID]; remains {
			described = append(described, describeWorkspace(w, s))
		}
	}
	return q.send(described)
}

type workspaceFile struct {
	Path    string  `json:"path"`
	Content *string `json:"content,omitempty"`
	Binary  []byte  `json:"content_b64,omitempty"`
}

func uploadToWorkspace(q *request) error {
	var file workspaceFile
	if err := q.readJSON(&file); err != nil {
		return err
	}
	if !strings.HasPrefix(file.Path, "/") {
		return fs.Errorf(syscall.EINVAL, "path is %.200q; give one that starts with /", file.Path)
	}
	if (file.Content == nil) == (file.Binary == nil) {
		return fs.Errorf(syscall.EINVAL, "give either content or content_b64")
	}
	if file.Content != nil {
		file.Binary = []byte(*file.Content)
	}
	work, err := ask(q, ops.WriteFile{OnFile: ops.OnFile{OnPath: ops.OnPath{On: q.on(), Path: file.Path}}})
	if err != nil {
		return err
	}
	// From here on it is the PUT of that file.
	q.r.SetPathValue("path", file.Path)
	q.r.Body = io.NopCloser(bytes.NewReader(file.Binary))
	return namePath(q, func() error { return working(putFile)(q, work) })
}

type workspacePrompt struct {
	wire.Prompt
	Attachments []attachment `json:"attachments,omitempty"` // refused, unless empty
}

type attachment struct {
	Filename string `json:"filename"`
	MimeType string `json:"mime_type,omitempty"`
	Data     string `json:"data_b64"`
}

type conversations struct {
	Conversations []conversation `json:"conversations"`
}

type conversation struct {
	wire.AgentSession
	ConversationID string `json:"conversation_id"`
}

func describeConversations(sessions []wire.AgentSession) conversations {
	all := make([]conversation, len(sessions))
	for i, s := range sessions {
		all[i] = conversation{s, s.ID}
	}
	return conversations{all}
}

type namedHarness struct {
	wire.HarnessInfo
	Name string `json:"name"`
}

func nameHarnesses(harnesses []wire.HarnessInfo) []namedHarness {
	all := make([]namedHarness, len(harnesses))
	for i, h := range harnesses {
		all[i] = namedHarness{h, h.ID}
	}
	return all
}

// A harnessBoxEvent has its message twice: flat for HarnessBox 0.3.0, and nested for all others.
type harnessBoxEvent struct {
	wire.Event
	harnessBoxMessage
	EventType string            `json:"event_type"`
	Message   harnessBoxMessage `json:"message"`
}

type harnessBoxMessage struct {
	wire.EventMessage
	Metadata map[string]string `json:"metadata,omitempty"`
}

func describeToHarnessBox(event wire.Event) harnessBoxEvent {
	message := harnessBoxMessage{EventMessage: event.Message}
	if event.Message.RequestID != "" {
		message.Metadata = map[string]string{"request_id": message.RequestID}
		if tool := message.Part().ToolName; tool != "" {
			message.Metadata["tool"] = tool
		}
	}
	return harnessBoxEvent{event, message, event.Type, message}
}
