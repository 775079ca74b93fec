package transcript

import "harness/mountd/wire"

// kimiLine is one of kimi --output-format stream-json. It does not say whether a
// tool failed, and tells of its own failure only on stderr.
type kimiLine struct {
	Role, Type   string
	Content      prose
	SessionID    string `json:"session_id"`
	ToolCallID   string `json:"tool_call_id"`
	ErrorMessage string `json:"error_message"`
	ToolCalls    list[struct {
		ID       string
		Function struct{ Name, Arguments string }
	}] `json:"tool_calls"`
}

func (p *Parser) kimi(line kimiLine) {
	switch {
	case line.Role == "assistant":
		p.whole(wire.MessageItem, string(line.Content))
		for _, call := range line.ToolCalls {
			p.call(call.ID, call.Function.Name, call.Function.Arguments)
		}
	case line.Role == "tool":
		p.result(line.ToolCallID, string(line.Content), false)
	case line.Type == "session.resume_hint":
		p.Conversation = line.SessionID
	case line.Type == "turn.step.retrying":
		p.status("the model did not answer (" + line.ErrorMessage + "); trying again")
	}
}
