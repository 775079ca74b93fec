package wire

import (
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

// AgentSettings change how a sandbox runs agents. What is left out stays as it is.
type AgentSettings struct {
	Harness        *string        `json:"harness,omitempty"`
	Model          *string        `json:"model,omitempty"`
	SystemPrompt   *string        `json:"system_prompt,omitempty"`
	SecurityPolicy SecurityPolicy `json:"security_policy,omitzero"`
}

// A SecurityPolicy says which tool calls an agent is refused.
type SecurityPolicy struct {
	DeniedTools        []string `json:"denied_tools,omitzero"`
	DeniedBashPatterns []string `json:"denied_bash_patterns,omitzero"`
	DenyNetwork        *bool    `json:"deny_network,omitempty"`
	CredentialGuards   Guards   `json:"credential_guards,omitzero"`
	Approval           *string  `json:"approval,omitempty"` // auto or ask
}

// Guards names the credential guards that are on. JSON may also give true or false.
type Guards []string

// UnmarshalJSON implements json.Unmarshaler.
func (g *Guards) UnmarshalJSON(text []byte) error {
	if word := string(text); word == "true" || word == "false" {
		*g = Guards{word}
		return nil
	}
	return json.Unmarshal(text, (*[]string)(g))
}

// A HarnessInfo tells a client what a harness needs.
type HarnessInfo struct {
	ID          string `json:"id"`
	Label       string `json:"label"`
	Secret      string `json:"secret,omitempty"`       // the name of the one that holds its API key
	URL         string `json:"url,omitempty"`          // of its model's API
	URLVariable string `json:"url_variable,omitempty"` // that names another
	Problem     string `json:"problem,omitempty"`      // why it cannot run on this host
}

// Hosts returns those that may get the key, in a sandbox with these variables.
func (h HarnessInfo) Hosts(env map[string]string) []string {
	for _, address := range []string{env[h.URLVariable], h.URL} {
		if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
			return []string{parsed.Host}
		}
	}
	return nil
}

// An AgentSession describes one conversation.
type AgentSession struct {
	ID        string `json:"session_id"`
	Harness   string `json:"harness"`
	Model     string `json:"model,omitempty"`
	Status    string `json:"status"` // idle, running, waiting or error
	Turns     int    `json:"turns"`
	Reply     string `json:"reply"`
	Error     string `json:"error,omitempty"`      // that ended the last turn
	RequestID string `json:"request_id,omitempty"` // the oldest that waits for an answer
}

// NewWorkspace is the body of POST /v1/workspaces.
type NewWorkspace struct {
	Harness        *string           `json:"harness,omitempty"`
	Model          *string           `json:"model,omitempty"`
	SystemPrompt   *string           `json:"system_prompt,omitempty"`
	EnvVars        map[string]string `json:"env_vars,omitempty"`
	SetupScript    string            `json:"setup_script,omitempty"`
	Git            WorkspaceGit      `json:"git,omitzero"`
	SecurityPolicy SecurityPolicy    `json:"security_policy,omitzero"`
	Sandbox        Create            `json:"sandbox,omitzero"` // its name, size, image and network
}

// WorkspaceGit is the repository of a NewWorkspace.
type WorkspaceGit struct {
	RepoURL       string `json:"repo_url"`
	Branch        string `json:"branch,omitempty"`
	BaseBranch    string `json:"base_branch,omitempty"`
	CloneDepth    int    `json:"clone_depth,omitempty"`
	CommitOnExit  bool   `json:"commit_on_exit,omitempty"`
	CommitMessage string `json:"commit_message,omitempty"`
	AuthToken     string `json:"auth_token,omitempty"`
}

// WorkspacePrefix begins the names of the sandboxes that are made for agents.
const WorkspacePrefix = "agent"

// RemoteKey returns the key that opens the workspace of a remote's branch.
func RemoteKey(remote, branch string) string {
	return "git " + strings.TrimSuffix(strings.TrimRight(remote, "/"), ".git") + " " + branch
}

// A Workspace is a sandbox, as clients of the agent routes know it.
type Workspace struct {
	ID        string    `json:"workspace_id"`
	Name      string    `json:"name"`
	State     string    `json:"state"`
	Harness   string    `json:"harness"`
	Branch    string    `json:"branch"`
	Remote    string    `json:"remote"`
	CreatedAt time.Time `json:"created_at"`
}

// A Prompt is the body of POST /v1/workspaces/{id}/prompt.
type Prompt struct {
	Prompt         string `json:"prompt"`
	Harness        string `json:"harness,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"` // a new one if empty
	Model          string `json:"model,omitempty"`
	MaxTurns       int    `json:"max_turns,omitempty"`
	TimeoutMS      int64  `json:"timeout_ms,omitempty"`
	Stream         *bool  `json:"stream,omitempty"` // true if left out
}

// A Reply is the answer to a Prompt that is not streamed.
type Reply struct {
	Text           string  `json:"text"`
	ConversationID string  `json:"conversation_id"`
	RunID          string  `json:"run_id"`
	Commit         string  `json:"commit,omitempty"`
	CostUSD        float64 `json:"cost_usd,omitempty"`
	DurationMS     int64   `json:"duration_ms"`
	ErrorMessage   string  `json:"error_message,omitempty"`
}

// A Permission answers a permission.requested event.
type Permission struct {
	RequestID string `json:"request_id,omitempty"` // on a session's route, the oldest if left out
	Behavior  string `json:"behavior"`             // allow or deny
}

// A Task is the body of the operator's prompt, which has Message, and task, which has Prompt.
type Task struct {
	Message   string `json:"message,omitempty"`
	Prompt    string `json:"prompt,omitempty"`
	MaxTurns  int    `json:"max_turns,omitempty"`
	SessionID string `json:"session_id,omitempty"` // a new one if empty
	Harness   string `json:"harness,omitempty"`
	Model     string `json:"model,omitempty"`
	TimeoutMS int64  `json:"timeout_ms,omitempty"`
}

// Accepted is the answer to a Task.
type Accepted struct {
	Accepted   bool   `json:"accepted"`
	RunID      string `json:"run_id"`
	SessionID  string `json:"session_id"`
	Status     string `json:"status"`
	AcceptedAt int64  `json:"accepted_at"`
}
