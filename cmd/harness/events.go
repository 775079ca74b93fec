package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func eventsCommand() command {
	return command{name: "events", args: "[NAME] [OPTION…]", most: 1, run: events, suggest: getCommand().suggest,
		summary: "print a sandbox's audit trail: who did what, and when",
		about: `It has each command and its result, each change to history or settings, each sync,
refusal and crash. NAME may be the name or ID of a sandbox that was removed.`,
		examples: "harness events\nharness events -f box\nharness events --daemon --json",
		flags: []cli.Flag{
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on printing events as they come"},
			&cli.BoolFlag{Name: "daemon", Usage: "print the trail of what is about no one sandbox, such as tokens and gc"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON array or, with -f, an object on each line"}}}
}

func events(c *call) error {
	connect := func() (session, error) { return c.connectTo(c.arg(0)) }
	if c.Bool("daemon") {
		if len(c.args) > 0 {
			return c.misuse("give a name or --daemon, not both")
		}
		connect = c.connect
	}
	s, err := connect()
	if err != nil {
		return err
	}
	if c.Bool("follow") {
		return s.FollowTrail(c.ctx(), s.sandbox, 0, func(event wire.TrailEvent) error {
			if !c.Bool("json") {
				return printLine(event.String())
			}
			line, _ := json.Marshal(event) // strings always encode
			return printLine(string(line))
		})
	}
	all, err := s.Trail(c.ctx(), s.sandbox, 0)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(all)
	}
	return printText(func(out io.Writer) {
		for _, event := range all {
			fmt.Fprintln(out, event)
		}
	})
}
