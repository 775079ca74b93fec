package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/agent/guard"
	"harness/mountd/internal/feature/agent/transcript"
	"harness/mountd/wire"
)

// answerTime ends before the hook's patience does.
const answerTime = catalog.HookTime - time.Minute

// A question is a tool call that waits for the user.
type question struct {
	id      string
	allowed chan bool
}

// Check answers an agent's hook: nil lets the tool call through.
func (s *Session) Check(ctx context.Context, hookInput []byte) error {
	var call guard.Call
	if json.Unmarshal(hookInput, &call) != nil || call.Tool == "" {
		return errors.New("the hook's input is not JSON with tool_name and tool_input")
	}
	s.team.mu.Lock()
	t := s.turn
	s.team.mu.Unlock()
	if t == nil {
		return errors.New("the session is not in a turn")
	}
	settings := s.team.box.Info().Settings.Agent
	// The user must see all that they allow, and the guest's call is bounded already.
	about := wire.EventMessage{RequestID: newID("request"), ToolKind: t.tools.Kind(call.Tool),
		Content: []wire.Part{{Type: wire.ToolCallItem, ToolName: transcript.Clip(call.Tool, 200), ToolInput: string(call.Input)}}}
	err := t.count()
	if why := guard.Policy(settings.Policy).Judge(t.tools, call); err == nil && why != "" {
		err = errors.New(transcript.Clip(why, 1000))
	}
	if err == nil && !settings.Ask {
		return nil
	}
	if err == nil {
		err = t.ask(ctx, about)
	}
	if about.Behavior = "allow"; err != nil {
		about.Behavior, about.ErrorMessage = "deny", err.Error()
	}
	t.ifCurrent(func(s *Session) {
		if s.checkRoom() == nil {
			s.team.warnIf(s.emit(wire.Event{Type: wire.PermissionResolved, Message: about}), "storing an agent's event failed")
		}
	})
	return err
}

// count stops an agent that makes more tool calls than its turn may have.
func (t *Turn) count() error {
	t.ifCurrent(func(s *Session) {
		if s.Run.Calls++; s.Run.MaxCalls > 0 && s.Run.Calls > s.Run.MaxCalls {
			t.stop(fmt.Errorf("the agent reached max_turns, which is %d", s.Run.MaxCalls))
		}
	})
	return context.Cause(t.going)
}

func (t *Turn) ask(ctx context.Context, about wire.EventMessage) (err error) {
	q := &question{about.RequestID, make(chan bool, 1)}
	t.ifCurrent(func(s *Session) {
		if err = s.checkRoom(); err == nil {
			t.questions, err = append(t.questions, q), s.emit(wire.Event{Type: wire.PermissionRequested, Message: about})
		}
	})
	defer t.ifCurrent(func(*Session) { t.withdraw(q) })
	if err != nil {
		return err
	}
	select {
	case allowed := <-q.allowed:
		if allowed {
			return nil
		}
		return errors.New("the user denied it")
	case <-time.After(answerTime):
		return fmt.Errorf("the user did not answer within %.0f minutes", answerTime.Minutes())
	case <-ctx.Done():
		return errors.New("the hook stopped waiting")
	case <-t.going.Done():
		return context.Cause(t.going)
	}
}

func (t *Turn) withdraw(q *question) {
	t.questions = slices.DeleteFunc(t.questions, func(other *question) bool { return other == q })
}

// Answer decides a tool call that waits. An empty ID means the oldest.
func (s *Session) Answer(id string, allow bool) error {
	s.team.mu.Lock()
	defer s.team.mu.Unlock()
	if s.turn != nil {
		for _, q := range s.turn.questions {
			if id == "" || id == q.id {
				q.allowed <- allow
				s.turn.withdraw(q)
				return nil
			}
		}
	}
	return errNoQuestion()
}

// Answer decides a tool call that waits in any session.
func (t *Team) Answer(id string, allow bool) error {
	for _, s := range t.Sessions() {
		if s.Answer(id, allow) == nil {
			return nil
		}
	}
	return errNoQuestion()
}

func errNoQuestion() error {
	return fs.Errorf(syscall.ENOENT, "no such tool call is waiting; it was answered or timed out, or its turn has ended")
}
