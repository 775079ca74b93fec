package main

import "fmt"

func consoleCommand() command {
	return command{name: "console", args: "[NAME]", most: 1, run: console, suggest: getCommand().suggest,
		summary:  "print the last words of a sandbox's kernel",
		about:    "They outlast the machine, so they say why a guest crashed. It wakes no sandbox.",
		examples: "harness console\nharness console box | grep panic"}
}

func console(c *call) error {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	text, err := s.Console(c.ctx(), s.sandbox)
	if err == nil {
		_, err = fmt.Print(inert(text))
	}
	return err
}
