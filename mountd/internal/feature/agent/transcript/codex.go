package transcript

import (
	"cmp"
	"encoding/json"
	"strings"

	"harness/mountd/wire"
)

// codexLine is one of codex exec --json.
type codexLine struct {
	Type, Message string
	ThreadID      string `json:"thread_id"`
	Error         struct{ Message string }
	Item          codexItem
}

type codexItem struct {
	ID, Type, Status, Text, Message, Server, Tool string
	Command, Query, Changes, Arguments            json.RawMessage
	Output                                        string `json:"aggregated_output"`
	Result                                        struct{ Content prose }
	Error                                         struct{ Message string }
}

func (p *Parser) codex(line codexLine) {
	switch line.Type {
	case "thread.started":
		p.Conversation = line.ThreadID
	case "item.started", "item.completed":
		p.codexItem(line.Item, line.Type == "item.completed")
	case "error":
		p.status(line.Message) // it may try again; turn.failed follows if not
	case "turn.completed":
		p.Unfinished = false
	case "turn.failed":
		p.Unfinished, p.Failure = false, cmp.Or(line.Error.Message, "the agent gave up")
	}
}

func (p *Parser) codexItem(item codexItem, completed bool) {
	if tool, input := item.asCall(); tool != "" {
		if p.call(item.ID, tool, input); completed {
			p.result(item.ID, cmp.Or(item.Output, string(item.Result.Content), item.Error.Message), item.Status == "failed" || item.Status == "declined")
		}
		return
	}
	switch {
	case !completed:
	case item.Type == "agent_message":
		p.whole(wire.MessageItem, item.Text)
	case item.Type == "reasoning":
		p.whole(wire.ReasoningItem, item.Text)
	case item.Type == "error" && !strings.Contains(item.Message, "bypass-hook-trust"): // which is our own doing
		p.status(item.Message)
	}
}

// asCall gives a tool the name that it has in Codex's hooks.
func (item codexItem) asCall() (tool, input string) {
	object := func(key string, value json.RawMessage) string {
		return `{"` + key + `":` + cmp.Or(string(value), "null") + "}"
	}
	switch item.Type {
	case "command_execution":
		return "Bash", object("command", item.Command)
	case "file_change":
		return "apply_patch", object("changes", item.Changes)
	case "web_search":
		return "web_search", object("query", item.Query)
	case "mcp_tool_call":
		return "mcp__" + item.Server + "__" + item.Tool, string(item.Arguments)
	}
	return "", ""
}
