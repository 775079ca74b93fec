package main

import (
	"cmp"
	"fmt"
	"strings"

	"harness/mountd/wire"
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
	case len(c.args) > 0:
		return tellSession(c, s, c.arg(0), strings.ToLower(c.arg(1)), c.args[2:])
	}
	all, err := s.Sessions(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, all, func(a wire.AgentSession) string { return a.ID },
		table(all, []string{"SESSION", "HARNESS", "TURNS", "STATUS"}, func(a wire.AgentSession) []string {
			return []string{a.ID, a.Harness, fmt.Sprint(a.Turns), a.Status}
		}))
}

func tellSession(c *call, s session, name, verb string, args []string) error {
	switch {
	case verb == "rm" && len(args) == 0:
		return s.RemoveSession(c.ctx(), s.sandbox, name)
	case verb == "cancel" && len(args) == 0:
		return s.CancelTurn(c.ctx(), s.sandbox, name)
	case (verb == "allow" || verb == "deny") && len(args) <= 1:
		return s.Answer(c.ctx(), s.sandbox, name, wire.Permission{RequestID: strings.Join(args, ""), Behavior: verb})
	case verb != "set" || len(args) == 0:
		return c.misuse("that is no command of a session")
	}
	if len(args) == 2 && !strings.Contains(args[0]+args[1], "=") { // as harness set is written
		args = []string{args[0] + "=" + args[1]}
	}
	keys := wire.Keys{}
	for _, pair := range args {
		key, value := cutSetting([]string{pair})
		if value == "" {
			return c.misuse(fmt.Sprintf("%q is not KEY=VALUE", pair))
		}
		keys.Add(key, value)
	}
	return s.SetSession(c.ctx(), s.sandbox, name, keys)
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
	return printList(c, all, func(h wire.HarnessInfo) string { return h.ID },
		table(all, []string{"HARNESS", "SECRET", "STATE"}, func(h wire.HarnessInfo) []string {
			return []string{h.ID, cmp.Or(h.Secret, "-"), cmp.Or(h.Problem, "ready")}
		}))
}
