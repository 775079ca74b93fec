package wire

import "time"

// The types of events.
const (
	SessionStarted      = "session.started"
	SessionEnded        = "session.ended"
	TurnStarted         = "turn.started"
	TurnEnded           = "turn.ended"
	ItemStarted         = "item.started"
	ItemDelta           = "item.delta"
	ItemCompleted       = "item.completed"
	PermissionRequested = "permission.requested"
	PermissionResolved  = "permission.resolved"
	ErrorEvent          = "error"
	StatusEvent         = "status"
)

// The kinds of items.
const (
	MessageItem    = "message"
	ReasoningItem  = "reasoning"
	ToolCallItem   = "tool_call"
	ToolResultItem = "tool_result"
)

// The statuses of items.
const (
	InProgress = "in_progress"
	Completed  = "completed"
	Failed     = "failed"
)

// An Event is one thing that happened in an agent's session, whatever the harness.
type Event struct {
	Type      string       `json:"type"`
	Timestamp time.Time    `json:"timestamp"`
	Message   EventMessage `json:"message"`
}

// An EventMessage is the body of an Event.
type EventMessage struct {
	EventID   string `json:"event_id"`
	Sequence  int64  `json:"sequence"` // rises within a sandbox, and is never rewound
	SessionID string `json:"session_id"`
	RunID     string `json:"run_id,omitempty"` // the turn, and the name of its job

	ItemID     string `json:"item_id,omitempty"`
	ItemKind   string `json:"item_kind,omitempty"`
	ItemStatus string `json:"item_status,omitempty"`
	Content    []Part `json:"content,omitempty"`
	Delta      string `json:"delta,omitempty"`
	ToolKind   string `json:"tool_kind,omitempty"` // bash, file_read, file_change, web, agent or other

	RequestID string `json:"request_id,omitempty"`
	Behavior  string `json:"behavior,omitempty"` // allow or deny

	CostUSD      float64 `json:"cost_usd,omitempty"`
	DurationMS   int64   `json:"duration_ms,omitempty"`
	Commit       string  `json:"commit,omitempty"` // that ended the turn
	ErrorMessage string  `json:"error_message,omitempty"`
}

// A Part is a text, a tool call or a tool's result.
type Part struct {
	Type      string `json:"type"` // text, tool_call or tool_result
	Text      string `json:"text,omitempty"`
	ToolName  string `json:"tool_name,omitempty"`
	ToolInput string `json:"tool_input,omitempty"` // JSON, unless it was cut short
	CallID    string `json:"call_id,omitempty"`
}

// Text returns content that is one text, or nil for an empty one.
func Text(text string) []Part {
	if text == "" {
		return nil
	}
	return []Part{{Type: "text", Text: text}}
}

// Part returns the first part of the content, which may be empty.
func (m EventMessage) Part() Part {
	if len(m.Content) == 0 {
		return Part{}
	}
	return m.Content[0]
}
