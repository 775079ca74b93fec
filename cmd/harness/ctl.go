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
		examples: "harness ctl help\nharness ctl resize 120 40\nharness ctl create box memory=2G\nharness ctl -s box <commands.txt",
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
	var help string
	send := func(daemon *client.Client, ctx context.Context, sandbox string) (err error) {
		help, err = daemon.Ctl(ctx, sandbox, lines)
		return err
	}
	var err error
	if c.Bool("root") || isForRoot(lines) {
		err = c.onDaemon("working", func(daemon *client.Client, ctx context.Context) error { return send(daemon, ctx, "") })
	} else {
		err = c.onSandbox("", "working", send)
	}
	if err == nil {
		_, err = io.WriteString(os.Stdout, help)
	}
	return err
}

// isForRoot goes by the first verb, or by the one that help is asked about.
func isForRoot(lines string) bool {
	words := strings.Fields(strings.ToLower(lines))
	if len(words) > 1 && words[0] == "help" {
		words = words[1:]
	}
	return len(words) > 0 && slices.Contains(mountd.RootVerbs(), words[0])
}
