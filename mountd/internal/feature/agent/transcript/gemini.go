package transcript

import (
	"cmp"
	"encoding/json"

	"harness/mountd/wire"
)

// geminiLine is one of gemini --output-format stream-json.
type geminiLine struct {
	Type, Role, Content, Status, Output, Message string
	SessionID                                    string `json:"session_id"`
	ToolName                                     string `json:"tool_name"`
	ToolID                                       string `json:"tool_id"`
	Parameters                                   json.RawMessage
	Error                                        struct{ Message string }
}

func (p *Parser) gemini(line geminiLine) {
	switch line.Type {
	case "init":
		p.Conversation = line.SessionID
	case "message":
		if line.Role == "assistant" {
			p.piece(wire.MessageItem, line.Content)
		}
	case "tool_use":
		p.call(line.ToolID, line.ToolName, string(line.Parameters))
	case "tool_result":
		p.result(line.ToolID, cmp.Or(line.Output, line.Error.Message), line.Status != "success")
	case "error":
		p.status(line.Message)
	case "result":
		p.closeItem()
		if p.Unfinished = false; line.Status != "success" {
			p.Failure = cmp.Or(line.Error.Message, "the agent gave up")
		}
	}
}
