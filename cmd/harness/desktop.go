package main

import (
	"os"
	"strings"

	"harness/mountd/wire"
)

func desktopCommand() command {
	words := func(name, args, summary, examples string, least, most int) command {
		return command{name: name, args: args, summary: summary, examples: examples, least: least, most: most, verbatim: true, flags: quietFlags(),
			run: func(c *call) error { return c.useDesktop(name, c.args...) }}
	}
	text := func(name, args, summary, examples string, most int) command {
		return command{name: name, args: args, summary: summary, examples: examples, least: 1, most: most, verbatim: true, flags: quietFlags(),
			run: func(c *call) error { return c.useDesktop(name, strings.Join(c.args, " ")) }}
	}
	return command{name: "desktop", args: "COMMAND", summary: "see and use a sandbox's browser",
		about:    "The sandbox must have been created with --capabilities computer_use. Its screen\nis 1280 by 800 pixels, with 0 0 at the top left.",
		examples: "harness desktop open localhost:8000\nharness desktop screenshot page.png",
		subcommands: []command{
			{name: "screenshot", args: "[FILE]", most: 1, run: screenshot, summary: "save the screen as a PNG", flags: quietFlags(),
				about: "Without FILE it goes to stdout. A paused sandbox stays paused.", examples: "harness desktop screenshot page.png"},
			words("move", "X Y", "move the pointer", "harness desktop move 640 400", 1, 2),
			words("click", "[X Y] [left|middle|right] [double|triple]", "click, there or where the pointer is", "harness desktop click 640 400", 0, 4),
			words("scroll", "[X Y] up|down|left|right [NOTCHES]", "turn the wheel", "harness desktop scroll 640 400 down 5", 1, 4),
			text("type", "TEXT…", "type a text", "harness desktop type 'Ada Lovelace'", -1),
			words("key", "KEY…", "press keys in turn", "harness desktop key ctrl+a Delete Enter", 1, -1),
			text("open", "URL", "show a page", "harness desktop open localhost:8000", 1),
		}}
}

func (c *call) useDesktop(action string, args ...string) error {
	return c.onChosen("waiting for the desktop", func(s session) error {
		return s.Desktop(c.ctx(), s.sandbox, wire.DesktopAction{Action: action, Args: args})
	})
}

func screenshot(c *call) error {
	toStdout := c.arg(0) == "" || c.arg(0) == "-"
	if toStdout && isTerminal(os.Stdout) {
		return c.misuse("a picture cannot go to a terminal; give a file")
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	progress := c.progress("waiting for the desktop")
	picture, err := s.Screenshot(c.ctx(), s.sandbox)
	progress.stop()
	switch {
	case err != nil:
		return err
	case toStdout:
		_, err = os.Stdout.Write(picture)
		return err
	}
	return os.WriteFile(c.arg(0), picture, 0o666)
}
