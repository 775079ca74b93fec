package ops

import (
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/wire"
)

// No guest may prompt or approve, which is why those are for Managing.
func agentRows() []Operation {
	return []Operation{
		row(Harnesses{}, Reading),
		row(Agent{}, Managing),
		row(SetAgent{}, Administering),
		row(Sessions{}, Reading),
		row(Session{}, Reading),
		row(MakeSession{}, Managing),
		row(SetSession{}, Managing),
		row(RemoveSession{}, Managing),
		row(Conversation{}, Reading),
		row(Events{}, Reading),
		row(Prompt{}, Managing),
		row(Answer{}, Managing),
		row(CancelTurn{}, Managing),
		row(CheckToolCall{}, Writing),
	}
}

func (c *call) team() *agent.Team { return c.features.Agents.Team(c.sandbox) }

// Harnesses lists the coding agents that the daemon knows.
type Harnesses struct{ Global }

func (Harnesses) run(c *call) ([]wire.HarnessInfo, error) {
	return c.features.Agents.Catalog.Describe(), nil
}

// Agent returns how a sandbox runs agents.
type Agent struct{ On }

func (Agent) run(c *call) (wire.AgentSettings, error) { return c.team().Settings(), nil }

// SetAgent is Set for the agents' keys, as typed fields.
type SetAgent struct {
	On
	wire.AgentSettings
}

func (r SetAgent) run(c *call) (wire.AgentSettings, error) {
	err := c.set(agentKeysOf(r.AgentSettings), byAgent)
	return c.team().Settings(), err
}

// Sessions lists a sandbox's conversations.
type Sessions struct{ On }

func (Sessions) run(c *call) ([]wire.AgentSession, error) {
	return describeAll(c.team().Sessions(), (*agent.Session).Describe), nil
}

// OnSession names one of a sandbox's conversations.
type OnSession struct {
	On
	Session string `json:"session"`
}

// withSession describes the session as act has left it.
func (r OnSession) withSession(c *call, act func(*agent.Session) error) (wire.AgentSession, error) {
	s, err := c.team().Session(r.Session)
	if err != nil {
		return wire.AgentSession{}, err
	}
	err = act(s)
	return s.Describe(), err
}

// Session describes one.
type Session struct{ OnSession }

func (r Session) run(c *call) (wire.AgentSession, error) {
	return r.withSession(c, func(*agent.Session) error { return nil })
}

// MakeSession makes one that has had no prompt.
type MakeSession struct{ OnSession }

func (r MakeSession) run(c *call) (wire.AgentSession, error) {
	s, err := c.team().Make(r.Session)
	if err != nil {
		return wire.AgentSession{}, err
	}
	return s.Describe(), nil
}

// SetSession changes harness, model, max_turns or timeout for a session's later turns.
type SetSession struct {
	OnSession
	wire.Set
}

func (r SetSession) run(c *call) (_ wire.AgentSession, err error) {
	var options agent.Options
	for _, name := range slices.Sorted(maps.Keys(r.Keys)) {
		for _, value := range r.Keys[name] {
			switch name {
			case "harness":
				options.Harness = value
			case "model":
				options.Model = value
			case "max_turns":
				options.MaxTurns, err = ParseCount(value)
			case "timeout":
				options.Timeout, err = ParseDuration(value)
			default:
				err = fs.Errorf(syscall.EINVAL, "unknown key %.40q; a session takes harness, model, max_turns and timeout", name)
			}
			if err != nil {
				return wire.AgentSession{}, err
			}
		}
	}
	return r.withSession(c, func(s *agent.Session) error { return s.Set(options) })
}

// RemoveSession forgets one that is not in a turn.
type RemoveSession struct{ OnSession }

func (r RemoveSession) run(c *call) (wire.Done, error) { return done(c.team().Remove(r.Session)) }

// Conversation gives a session's events so far, as JSON Lines.
type Conversation struct{ OnSession }

func (r Conversation) run(c *call) (io.Reader, error) {
	s, err := c.team().Session(r.Session)
	if err != nil {
		return nil, err
	}
	size, _ := s.StatEvents()
	return io.NewSectionReader(s, 0, size), nil
}

// A Journal is the events of all of a sandbox's sessions.
type Journal interface {
	HasReached(sequence int64) bool
	EventsAfter(sequence int64) (events []wire.Event, changed <-chan struct{}, err error)
}

// Events gives the sandbox's journal.
type Events struct{ On }

func (Events) run(c *call) (Journal, error) { return c.team(), nil }

// A Turn is one that a prompt has begun.
type Turn struct {
	*agent.Turn
	Session string
	Journal Journal
}

// Prompt starts a turn, in a session that it makes if need be. With an error it
// may still give a turn, whose events say what went wrong.
type Prompt struct {
	On
	wire.Prompt
	Existing bool `json:"existing,omitempty"` // the session must be there already
}

func (r Prompt) run(c *call) (Turn, error) {
	timeout, err := durationOf(r.TimeoutMS)
	if err != nil {
		return Turn{}, err
	}
	if _, err := agent.CheckPrompt(r.Prompt.Prompt); err != nil {
		return Turn{}, err
	}
	team := c.team()
	open := team.Open
	if r.Existing {
		open = team.Session
	}
	s, err := open(r.ConversationID)
	if err != nil {
		return Turn{}, err
	}
	turn, err := s.Prompt(r.Prompt.Prompt, agent.Options{Harness: r.Harness, Model: r.Model, MaxTurns: r.MaxTurns, Timeout: timeout})
	if err != nil && r.ConversationID == "" {
		_ = team.Remove(s.Name()) // nobody has learnt its name
	}
	return Turn{turn, s.Name(), team}, err
}

// Answer allows or denies a tool call that waits. It needs the request's ID, or
// a session, whose oldest request it then answers.
type Answer struct {
	OnSession
	wire.Permission
}

func (r Answer) run(c *call) (wire.Done, error) {
	behavior := strings.ToLower(r.Behavior)
	switch {
	case r.RequestID == "" && r.Session == "":
		return done(errMissing("request_id"))
	case behavior != "allow" && behavior != "deny":
		return done(fs.Errorf(syscall.EINVAL, "behavior is %.40q, and must be allow or deny", r.Behavior))
	case r.Session == "":
		return done(c.team().Answer(r.RequestID, behavior == "allow"))
	}
	_, err := r.withSession(c, func(s *agent.Session) error { return s.Answer(r.RequestID, behavior == "allow") })
	return done(err)
}

// CancelTurn ends the turn that a session is in.
type CancelTurn struct{ OnSession }

func (r CancelTurn) run(c *call) (wire.AgentSession, error) {
	return r.withSession(c, (*agent.Session).Cancel)
}

// CheckToolCall is an agent's hook asking whether a call may go ahead. The result
// is "allow", or the reason why not.
type CheckToolCall struct {
	OnSession
	Call []byte `json:"call"` // as the hook got it
}

func (r CheckToolCall) run(c *call) (string, error) {
	if !c.caller.IsGuest() || c.caller.ID != c.sandbox.ID() {
		return "", fs.Errorf(syscall.EPERM, "only the sandbox's own guest asks about its tool calls")
	}
	s, err := c.team().Session(r.Session)
	if err != nil {
		return "", err
	}
	if refusal := s.Check(c.ctx, r.Call); refusal != nil {
		return refusal.Error(), nil
	}
	return "allow", nil
}
