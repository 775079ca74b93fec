package main

import (
	"cmp"
	"fmt"

	"github.com/kballard/go-shellquote"

	"harness/mountd/client"
)

func agentCommands() []command {
	return []command{agentCommand(),
		{name: "sessions", args: "[SESSION [allow|deny [REQUEST] | cancel | set KEY=VALUE… | rm]]", most: -1, run: sessions, flags: outputFlags("their names, or the replies"),
			suggest:  []suggester{oneOf(), oneOf("allow", "deny", "cancel", "set", "rm"), oneOf()},
			summary:  "list the agents' sessions, show one, or give it a command",
			about:    "allow and deny answer a tool call that waits, the oldest if none is named.",
			examples: "harness sessions\nharness sessions claude-code\nharness sessions claude-code allow"},
		{name: "harnesses", run: harnesses, flags: outputFlags("their names"),
			summary: "list the coding agents that can be run", about: "Add your own as a file in the home's harnesses folder.", examples: "harness harnesses"},
	}
}

func sessions(c *call) error {
	s, err := c.connectTo("")
	switch {
	case err != nil:
		return err
	case len(c.args) == 1:
		view := turnView{asJSON: c.Bool("json"), quiet: c.Bool("quiet"), replayed: true}
		return s.Conversation(c.ctx(), s.sandbox, c.arg(0), view.show)
	case len(c.args) == 2 && c.arg(1) == "rm":
		return s.RemoveAgentSession(c.ctx(), s.sandbox, c.arg(0))
	case len(c.args) > 0:
		return s.TellAgentSession(c.ctx(), s.sandbox, c.arg(0), shellquote.Join(c.args[1:]...))
	}
	all, err := s.AgentSessions(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, all, func(a client.AgentSession) string { return a.ID },
		table(all, []string{"SESSION", "HARNESS", "TURNS", "STATUS"}, func(a client.AgentSession) []string {
			return []string{a.ID, a.Harness, fmt.Sprint(a.Turns), a.Status}
		}))
}

func harnesses(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	all, err := s.Harnesses(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, all, func(h client.Harness) string { return h.ID },
		table(all, []string{"HARNESS", "SECRET", "STATE"}, func(h client.Harness) []string {
			return []string{h.ID, cmp.Or(h.Secret, "-"), cmp.Or(h.Problem, "ready")}
		}))
}
