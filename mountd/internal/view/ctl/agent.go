package ctl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func agentVerbs() []verb {
	return []verb{
		{usage: "agent KEY=VALUE…",
			about: "change how coding agents are run here", takesKey: ofAgents,
			least: 1, most: -1, request: setAgent},
		{usage: "session SESSION",
			about: "make a coding agent's session, as mkdir agents/SESSION does",
			least: 1, most: 1, request: func(c call) (ops.Request, error) {
				return ops.MakeSession{OnSession: ops.OnSession{On: c.on, Session: c.words[0]}}, nil
			}},
	}
}

// setAgent is set for the agents' keys alone, and for several at once.
func setAgent(c call) (ops.Request, error) {
	keys, err := parseKeys(c.words)
	var known []string
	for _, key := range c.verb.keys() {
		known = append(known, key.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(known, name) {
			return nil, c.misuse("unknown key " + excerpt(name) + "; the keys are " + strings.Join(known, ", "))
		}
	}
	return ops.Set{On: c.on, Set: wire.Set{Keys: keys}, OfAgents: true}, err
}

// Session returns the commands of an agent's session.
func Session(do ops.Doer, s *sandbox.Sandbox, session *agent.Session) Target {
	return Target{subject: subject{session: ops.OnSession{On: ops.At(s), Session: session.Name()}}, verbs: sessionVerbs, do: do, report: session.Report}
}

func sessionVerbs() []verb {
	return []verb{
		{usage: "set [harness=ID] [model=NAME] [max_turns=N] [timeout=TIME]",
			about: "change this session's settings",
			least: 1, most: -1, takesDashes: true, request: setSession},
		{usage: "allow [REQUEST]",
			about: "let the agent use the tool that it asks for",
			most:  1, request: answer},
		{usage: "deny [REQUEST]",
			about: "refuse the agent the tool that it asks for",
			most:  1, request: answer},
		{usage: "cancel",
			about:   "end the agent's turn",
			request: func(c call) (ops.Request, error) { return ops.CancelTurn{OnSession: c.session}, nil }},
	}
}

func answer(c call) (ops.Request, error) {
	return ops.Answer{OnSession: c.session, Permission: wire.Permission{RequestID: c.word(0), Behavior: c.verb.name()}}, nil
}

func setSession(c call) (ops.Request, error) {
	words := c.words
	if len(words) == 2 && !strings.Contains(words[0]+words[1], "=") { // as a sandbox's set is written
		words = []string{words[0] + "=" + words[1]}
	}
	pairs, err := parsePairs(words)
	keys := wire.Keys{}
	for _, p := range pairs {
		keys.Add(p.key, p.value)
	}
	return ops.SetSession{OnSession: c.session, Set: wire.Set{Keys: keys}}, err
}

// SessionStatus returns the text of a session's status file.
func SessionStatus(s wire.AgentSession) string {
	return strings.TrimSpace(s.Status+" "+s.RequestID+OneLine(s.Error)) + "\n"
}

// DescribeSession returns the text of a session's ctl.
func DescribeSession(s wire.AgentSession) string {
	text := fmt.Sprintf("harness %s\nturns %d\nstatus %s", OneLine(s.Harness), s.Turns, SessionStatus(s))
	if s.Model != "" {
		text += "model " + OneLine(s.Model) + "\n"
	}
	return text
}
