package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"harness/mountd"
	"harness/mountd/client"
)

func ctlCommand() command {
	return command{name: "ctl", args: "[--root] [WORD…]", most: -1, verbatim: true, run: ctl,
		summary: "run any ctl line",
		about: `The words are joined with spaces, as echo would. Without any, lines are read from
stdin. They go to the sandbox's ctl, or to the daemon's with --root or when the
first word is one of ` + strings.Join(mountd.RootVerbs(), ", ") + ".",
		examples: "harness ctl resize 120 40\nharness ctl create box memory=2G\nharness ctl -s box <commands.txt",
		flags:    quietFlags(switchFlag("root", "", "send the lines to the daemon's own ctl"))}
}

func ctl(c *call) error {
	lines := strings.Join(c.args, " ")
	if len(c.args) == 0 {
		if isTerminal(os.Stdin) {
			return c.misuse("give a line, or redirect stdin")
		}
		text, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		lines = string(text)
	}
	words := strings.Fields(strings.ToLower(lines))
	if c.Bool("root") || len(words) > 0 && slices.Contains(mountd.RootVerbs(), words[0]) {
		return c.onDaemon("working", func(daemon *client.Client, ctx context.Context) error { return daemon.Ctl(ctx, "", lines) })
	}
	return c.onChosen("working", func(s session) error { return s.Ctl(c.ctx(), s.sandbox, lines) })
}
