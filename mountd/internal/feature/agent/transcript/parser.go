// Package transcript turns what an agent prints into events.
//
// The output is a guest's: all that is kept of it is bounded. The same lines
// always give the same events, so a turn can be taken up again by reading its
// output anew. A kind of line that a format does not know is passed over, but a
// line that is not of the format at all is an error.
package transcript

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// The most bytes of each thing. A longer line is an error; the rest is cut short.
const (
	MaxLine     = 16 << 20
	maxMessage  = 1 << 20
	maxToolText = 64 << 10
	maxName     = 200
	maxFailure  = 2000
)

// maxOpenCalls is how many tool calls are remembered while they await a result.
const maxOpenCalls = 256

// A Result is what a turn's output has said so far.
type Result struct {
	Conversation string // the agent's own ID, with which it resumes
	Reply        string
	Cost         float64
	CostIsTotal  bool // it counts the turns before too
	Failure      string
	Unfinished   bool // the format has a last word, and that has not come
}

type format struct {
	parse       func(*Parser, []byte) error
	hasLastWord bool
}

func formats() map[string]format {
	return map[string]format{
		"claude": {asJSON((*Parser).claude), true}, "codex": {asJSON((*Parser).codex), true},
		"gemini": {asJSON((*Parser).gemini), true}, "opencode": {asJSON((*Parser).opencode), true},
		"kimi": {asJSON((*Parser).kimi), false}, "text": {(*Parser).text, false},
	}
}

// Formats lists the names that New takes.
func Formats() []string { return slices.Sorted(maps.Keys(formats())) }

// A Parser reads the output of one turn.
type Parser struct {
	Result
	format format
	events []wire.Event
	items  int
	calls  map[string]wire.EventMessage // by the agent's ID

	// These are the item whose text is coming in pieces.
	openID, openKind string
	openText         strings.Builder
}

// New returns a parser of the named format.
func New(name string) (*Parser, error) {
	f, ok := formats()[name]
	if !ok {
		return nil, fs.Errorf(syscall.EINVAL, "there is no parser %.40q; use one of %s", name, strings.Join(Formats(), ", "))
	}
	return &Parser{format: f, Result: Result{Unfinished: f.hasLastWord}, calls: map[string]wire.EventMessage{}}, nil
}

// Line returns the events of a line, which comes without its newline.
func (p *Parser) Line(line []byte) ([]wire.Event, error) {
	p.events = nil
	err := p.format.parse(p, line)
	p.Conversation, p.Failure = Clip(p.Conversation, maxName), Clip(p.Failure, maxFailure)
	return p.events, err
}

// End returns the events that the end of the output brings.
func (p *Parser) End() []wire.Event {
	p.events = nil
	p.closeItem()
	return p.events
}

func asJSON[Line any](parse func(*Parser, Line)) func(*Parser, []byte) error {
	return func(p *Parser, text []byte) error {
		if text = bytes.TrimSpace(text); len(text) == 0 {
			return nil
		}
		if text[0] != '{' || !json.Valid(text) {
			return fs.Errorf(syscall.EPROTO, "the agent printed a line that is no JSON object: %.200q", text)
		}
		// Kinds of lines that we pass over use the same names for other types.
		var line Line
		_ = json.Unmarshal(text, &line)
		parse(p, line)
		return nil
	}
}

// text is the format of an agent that prints only its reply.
func (p *Parser) text(line []byte) error {
	p.piece(wire.MessageItem, string(line)+"\n")
	return nil
}

// Clip cuts a text to about limit bytes, and marks where.
func Clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit+len(mark) {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + mark
}

func (p *Parser) emit(kind string, message wire.EventMessage) {
	p.events = append(p.events, wire.Event{Type: kind, Message: message})
}

func (p *Parser) newID() string {
	p.items++
	return fmt.Sprint(p.items)
}

func (p *Parser) openItem(kind string) {
	if p.openKind != kind {
		p.closeItem()
		p.openID, p.openKind = p.newID(), kind
		p.emit(wire.ItemStarted, wire.EventMessage{ItemID: p.openID, ItemKind: kind, ItemStatus: wire.InProgress})
	}
}

func (p *Parser) closeItem() {
	if p.openKind == "" {
		return
	}
	text := Clip(p.openText.String(), maxMessage)
	p.emit(wire.ItemCompleted, wire.EventMessage{ItemID: p.openID, ItemKind: p.openKind, ItemStatus: wire.Completed, Content: wire.Text(text)})
	if p.openKind == wire.MessageItem {
		p.Reply = text
	}
	p.openKind = ""
	p.openText.Reset()
}

// piece adds to a message, or to reasoning.
func (p *Parser) piece(kind, text string) {
	if text == "" {
		return
	}
	if p.openItem(kind); p.openText.Len() <= maxMessage {
		text = Clip(text, maxMessage)
		p.openText.WriteString(text)
		p.emit(wire.ItemDelta, wire.EventMessage{ItemID: p.openID, ItemKind: kind, ItemStatus: wire.InProgress, Delta: text})
	}
}

// whole gives all of a text, of which pieces may have come before.
func (p *Parser) whole(kind, text string) {
	if p.openKind != kind {
		p.piece(kind, text)
	} else if text != "" {
		p.openText.Reset()
		p.openText.WriteString(text)
	}
	p.closeItem()
}

func (p *Parser) call(id, tool, input string) {
	p.closeItem()
	id = Clip(id, maxName)
	if _, known := p.calls[id]; known {
		return
	}
	message := wire.EventMessage{ItemID: p.newID(), ItemKind: wire.ToolCallItem, ItemStatus: wire.InProgress,
		Content: []wire.Part{{Type: wire.ToolCallItem, ToolName: Clip(tool, maxName), ToolInput: Clip(input, maxToolText), CallID: id}}}
	p.emit(wire.ItemStarted, message)
	if len(p.calls) < maxOpenCalls {
		p.calls[id] = message
	}
}

func (p *Parser) result(id, output string, failed bool) {
	p.closeItem()
	id = Clip(id, maxName)
	status := wire.Completed
	if failed {
		status = wire.Failed
	}
	call, known := p.calls[id]
	if delete(p.calls, id); known {
		call.ItemStatus = status
		p.emit(wire.ItemCompleted, call)
	}
	p.emit(wire.ItemCompleted, wire.EventMessage{ItemID: p.newID(), ItemKind: wire.ToolResultItem, ItemStatus: status,
		Content: []wire.Part{{Type: wire.ToolResultItem, ToolName: call.Part().ToolName, Text: Clip(output, maxToolText), CallID: id}}})
}

func (p *Parser) status(text string) {
	p.emit(wire.StatusEvent, wire.EventMessage{Content: wire.Text(Clip(text, maxFailure))})
}

// A prose is a string, or an array of parts whose texts count.
type prose string

func (t *prose) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(t)) == nil {
		return nil
	}
	var parts list[struct{ Text string }]
	_ = json.Unmarshal(text, &parts) // what is neither has no text
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.Text
	}
	*t = prose(strings.Join(texts, "\n"))
	return nil
}
