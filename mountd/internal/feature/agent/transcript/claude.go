package transcript

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"harness/mountd/wire"
)

// claudeLine is one of claude --output-format stream-json.
type claudeLine struct {
	Type, Subtype string
	SessionID     string `json:"session_id"`
	Event         struct {
		Delta struct{ Text, Thinking string }
	}
	Message struct {
		Content list[struct {
			Type, Text, Thinking, ID, Name string
			Input                          json.RawMessage
			Content                        prose
			ToolUseID                      string `json:"tool_use_id"`
			IsError                        bool   `json:"is_error"`
		}]
	}
	IsAPIError bool `json:"is_api_error_message"`
	Attempt    int
	Error      prose
	Errors     list[string]
	Result     string
	IsError    bool    `json:"is_error"`
	Cost       float64 `json:"total_cost_usd"`
}

func (p *Parser) claude(line claudeLine) {
	switch line.Type {
	case "system":
		switch line.Subtype {
		case "init":
			p.Conversation = line.SessionID
		case "api_retry":
			p.status(fmt.Sprintf("the model did not answer (%s); retry %d", line.Error, line.Attempt))
		}
	case "stream_event":
		p.piece(wire.MessageItem, line.Event.Delta.Text)
		p.piece(wire.ReasoningItem, line.Event.Delta.Thinking)
	case "assistant", "user":
		for _, block := range line.Message.Content {
			switch {
			case block.Type == "text" && line.Type == "assistant" && !line.IsAPIError:
				p.whole(wire.MessageItem, block.Text)
			case block.Type == "thinking":
				p.whole(wire.ReasoningItem, block.Thinking)
			case block.Type == "tool_use":
				p.call(block.ID, block.Name, string(block.Input))
			case block.Type == "tool_result":
				p.result(block.ToolUseID, string(block.Content), block.IsError)
			}
		}
	case "result":
		p.closeItem()
		p.Unfinished, p.Cost, p.CostIsTotal = false, line.Cost, true
		if line.IsError {
			p.Failure = cmp.Or(line.Result, strings.Join(line.Errors, "; "), line.Subtype, "the agent gave up")
		} else if line.Result != "" {
			p.Reply = Clip(line.Result, maxMessage)
		}
	}
}
