package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// operatorWorkRoutes run commands and agents in the sandbox at a path, and save it.
func operatorWorkRoutes(prefix string) []route {
	task := handles(ops.Prompt{}, acceptTask).reading(reflect.TypeFor[operatorTask]()).giving(reflect.TypeFor[wire.Accepted]()).answering(http.StatusAccepted)
	return []route{
		{"POST " + prefix + "/exec", "Run a command to its end", translates(ops.Exec{}, execForOperator)},
		{"POST " + prefix + "/snapshot", "Commit, and push to a configured remote", translates(ops.CommitAndPush{}, snapshotForOperator)},
		{"POST " + prefix + "/prompt", "Start an agent's turn", task},
		{"POST " + prefix + "/task", "Start an agent's turn", task},
		{"GET " + prefix + "/agents", "List the agents that can run", handles(ops.Sandbox{}, listAgents).giving(reflect.TypeFor[operatorAgents]())},
	}
}

// translates makes an endpoint whose body and answer are not those of its operation.
func translates[In, Out any](kind ops.Request, serve func(*request, In) (Out, error)) endpoint {
	return handles(kind, func(q *request) error {
		var body In
		if err := q.readJSON(&body); err != nil {
			return err
		}
		out, err := serve(q, body)
		if err != nil {
			return err
		}
		return q.send(out)
	}).reading(reflect.TypeFor[In]()).giving(reflect.TypeFor[Out]())
}

type operatorExec struct {
	wire.Exec
	SessionID string `json:"session_id,omitempty"` // unused, as at Tangle
}

func execForOperator(q *request, body operatorExec) (wire.ExecResult, error) {
	return ask(q, ops.Exec{On: q.on(), Exec: body.Exec})
}

type operatorSnapshot struct {
	wire.OperatorSnapshot
	IncludeWorkspace *bool `json:"include_workspace,omitempty"`
	IncludeState     *bool `json:"include_state,omitempty"`
}

// isWhole goes by Tangle's rule, that a part which is left out stays behind, unless both are left out.
func (s operatorSnapshot) isWhole() bool {
	if s.IncludeWorkspace == nil || s.IncludeState == nil {
		return s.IncludeWorkspace == s.IncludeState
	}
	return *s.IncludeWorkspace && *s.IncludeState
}

type operatorSnapshotAnswer struct {
	wire.OperatorSnapshotted
	Result wire.OperatorSnapshotted `json:"result"`
}

func snapshotForOperator(q *request, body operatorSnapshot) (operatorSnapshotAnswer, error) {
	if !body.isWhole() {
		return operatorSnapshotAnswer{}, fs.Errorf(syscall.ENOTSUP,
			"a snapshot holds the whole machine, and can leave nothing out; set both include_workspace and include_state")
	}
	pushed, err := ask(q, ops.CommitAndPush{On: q.on(), OperatorSnapshot: body.OperatorSnapshot})
	return operatorSnapshotAnswer{pushed, pushed}, err
}

type operatorTask struct {
	wire.Task
	BackendType string `json:"backend_type,omitempty"` // the harness
	ContextJSON string `json:"context_json,omitempty"` // an object
}

func (t operatorTask) prompt() (wire.Prompt, error) {
	if t.BackendType == "kimi-code" {
		t.BackendType = "kimi"
	}
	prompt := wire.Prompt{Prompt: cmp.Or(t.Message, t.Prompt), Harness: cmp.Or(t.Harness, t.BackendType),
		ConversationID: t.SessionID, Model: t.Model, MaxTurns: t.MaxTurns, TimeoutMS: t.TimeoutMS}
	if strings.TrimSpace(t.ContextJSON) == "" || strings.TrimSpace(prompt.Prompt) == "" {
		return prompt, nil
	}
	var context map[string]json.RawMessage
	if json.Unmarshal([]byte(t.ContextJSON), &context) != nil {
		return prompt, fs.Errorf(syscall.EINVAL, "context_json is not a JSON object")
	}
	if limit, given := context["maxTurns"]; given && t.MaxTurns == 0 && json.Unmarshal(limit, &prompt.MaxTurns) != nil {
		return prompt, fs.Errorf(syscall.EINVAL, "context_json's maxTurns is not a whole number")
	}
	delete(context, "maxTurns")
	if len(context) > 0 {
		prompt.Prompt += "\n\nContext: " + strings.TrimSpace(t.ContextJSON)
	}
	return prompt, nil
}

func acceptTask(q *request) error {
	var task operatorTask
	if err := q.readJSON(&task); err != nil {
		return err
	}
	prompt, err := task.prompt()
	if err != nil {
		return err
	}
	turn, err := ask(q, ops.Prompt{On: q.on(), Prompt: prompt})
	if err != nil {
		return err
	}
	return q.send(wire.Accepted{Accepted: true, RunID: turn.ID, SessionID: turn.Session, Status: "running", AcceptedAt: time.Now().Unix()})
}

type operatorAgents struct {
	Agents []operatorAgent `json:"agents"`
	Count  int             `json:"count"`
}

type operatorAgent struct {
	Identifier  string `json:"identifier"`
	DisplayName string `json:"displayName"`
}

func listAgents(q *request) error {
	harnesses, err := ask(q, ops.Harnesses{})
	if err != nil {
		return err
	}
	agents := []operatorAgent{}
	for _, h := range harnesses {
		if h.Problem == "" {
			agents = append(agents, operatorAgent{h.ID, h.Label})
		}
	}
	return q.send(operatorAgents{agents, len(agents)})
}
