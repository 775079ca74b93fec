package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"harness/mountd/wire"
)

// A turnView prints an agent's events for a person, or as JSON Lines.
type turnView struct {
	asJSON, quiet bool
	replayed      bool // the events are old ones, which have no deltas
	midLine       bool
}

func (v *turnView) show(event wire.Event) error {
	m := event.Message
	switch {
	case v.asJSON:
		line, err := json.Marshal(event)
		if err != nil {
			return err
		}
		return printLine(string(line))
	case v.quiet && event.Type == "turn.ended" && m.Part().Text != "":
		return v.say(strings.TrimSuffix(m.Part().Text, "\n") + "\n")
	case v.quiet:
		return nil
	case m.ItemKind == "message" && event.Type == "item.completed" && v.replayed:
		return errors.Join(v.say(m.Part().Text), v.endLine())
	case m.ItemKind == "message" && event.Type == "item.completed":
		return v.endLine()
	case m.ItemKind == "message":
		return v.say(m.Delta)
	}
	note := v.noteOf(event)
	if note == "" {
		return nil
	}
	err := v.endLine()
	fmt.Fprintln(os.Stderr, oneLine(note))
	return err
}

func (v *turnView) say(text string) error {
	if text != "" {
		v.midLine = !strings.HasSuffix(text, "\n")
	}
	_, err := fmt.Print(inert(text))
	return err
}

func (v *turnView) endLine() error {
	if !v.midLine {
		return nil
	}
	return v.say("\n")
}

func (v *turnView) noteOf(event wire.Event) string {
	m, part := event.Message, event.Message.Part()
	switch {
	case event.Type == "turn.started" && v.replayed:
		return "prompt: " + part.Text
	case event.Type == "item.started" && m.ItemKind == "tool_call":
		return fmt.Sprintf("> %s %.200s", part.ToolName, part.ToolInput)
	case m.ItemKind == "tool_result" && m.ItemStatus == "failed":
		return fmt.Sprintf("  failed: %.200s", part.Text)
	case event.Type == "permission.resolved" && m.ErrorMessage != "":
		return fmt.Sprintf("  %s was refused: %s", part.ToolName, m.ErrorMessage)
	case event.Type == "status":
		return part.Text
	case event.Type == "error" && v.replayed:
		return "error: " + m.ErrorMessage
	case event.Type == "turn.ended" && m.Commit != "" && m.CostUSD > 0:
		return fmt.Sprintf("committed %.12s after %s, for $%.2f", m.Commit, took(m.DurationMS), m.CostUSD)
	case event.Type == "turn.ended" && m.Commit != "":
		return fmt.Sprintf("committed %.12s after %s", m.Commit, took(m.DurationMS))
	}
	return ""
}

func took(milliseconds int64) time.Duration {
	return (time.Duration(milliseconds) * time.Millisecond).Round(100 * time.Millisecond)
}

// watchTurn runs a turn. An interruption cancels it, and still waits for its commit.
func (s session) watchTurn(c *call, prompt wire.Prompt) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.ctx()))
	defer cancel()
	defer context.AfterFunc(c.ctx(), func() {
		if s.CancelTurn(ctx, s.sandbox, prompt.ConversationID) != nil {
			cancel()
		}
	})()
	questions := make(chan wire.Event, 64)
	defer close(questions)
	go askUser(questions, func(answer wire.Permission) error { return s.Answer(ctx, s.sandbox, prompt.ConversationID, answer) })
	view, failure := turnView{asJSON: c.Bool("json"), quiet: c.Bool("quiet")}, ""
	err := s.Prompt(ctx, s.sandbox, prompt, func(event wire.Event) error {
		switch event.Type {
		case "permission.requested":
			select {
			case questions <- event:
			default: // it is refused when its time is up
			}
		case "turn.ended":
			failure = event.Message.ErrorMessage
		}
		return view.show(event)
	})
	switch {
	case err != nil || failure == "":
		return err
	case c.ctx().Err() != nil:
		return exitError{interrupted, errors.New(failure)}
	}
	return errors.New(failure)
}

// askUser leaves a question to other clients if stdin has ended.
func askUser(questions <-chan wire.Event, tell func(wire.Permission) error) {
	stdin := bufio.NewScanner(os.Stdin)
	for event := range questions {
		m := event.Message
		fmt.Fprintf(os.Stderr, "allow %s? [y/N] ", oneLine(m.Part().ToolName+" "+m.Part().ToolInput))
		if !stdin.Scan() {
			fmt.Fprintf(os.Stderr, "\nanswer with: harness sessions %s allow|deny %s\n", m.SessionID, m.RequestID)
			continue
		}
		verb := "deny"
		if answer := strings.ToLower(strings.TrimSpace(stdin.Text())); answer == "y" || answer == "yes" {
			verb = "allow"
		}
		if !isTerminal(os.Stdin) {
			fmt.Fprintln(os.Stderr, verb)
		}
		if err := tell(wire.Permission{RequestID: m.RequestID, Behavior: verb}); err != nil {
			fmt.Fprintln(os.Stderr, "harness:", oneLine(err.Error()))
		}
	}
}
