package transcript

import (
	"cmp"
	"encoding/json"

	"harness/mountd/wire"
)

// opencodeLine is one of opencode run --format json, which tells of a tool call
// only when that has ended.
type opencodeLine struct {
	Type, SessionID string
	Part            struct {
		Text, Tool, CallID string
		Cost               float64
		State              struct {
			Status, Output, Error string
			Input                 json.RawMessage
		}
	}
	Error struct {
		Name string
		Data struct{ Message string }
	}
}

func (p *Parser) opencode(line opencodeLine) {
	p.Conversation = cmp.Or(p.Conversation, line.SessionID)
	switch part := line.Part; line.Type {
	case "step_start":
		p.Unfinished, p.Failure = true, ""
	case "text":
		p.whole(wire.MessageItem, part.Text)
	case "reasoning":
		p.whole(wire.ReasoningItem, part.Text)
	case "tool_use":
		p.call(part.CallID, part.Tool, string(part.State.Input))
		p.result(part.CallID, cmp.Or(part.State.Output, part.State.Error), part.State.Status == "error")
	case "step_finish":
		p.Unfinished, p.Cost = false, p.Cost+part.Cost
	case "error":
		p.Unfinished, p.Failure = false, cmp.Or(line.Error.Data.Message, line.Error.Name, "the agent gave up")
	}
}
