package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func bisectCommand() command {
	return command{name: "bisect", args: "[OPTION…] GOOD BAD -- CMD [ARG…]", most: -1, failure: harnessFailed, run: bisect,
		summary: "find the first commit at which a command fails", suggest: []suggester{refNames, refNames, oneOf()},
		about: `It runs the command in a fork of GOOD, of BAD and of commits between them, with
their memory and processes, and leaves the sandbox alone. As for git bisect run, 0
is good, 125 skips, 128 or more gives up, and the rest is bad. It prints the first
bad commit's ID. If skips hide that, it prints each that it may be, and exits with 1.` + "\n\n" + aboutRefs,
		examples: "harness bisect main~20 main -- make test\nharness checkout \"$(harness bisect safe HEAD -- curl -f localhost:8000)\"",
		flags:    trialFlags(&cli.StringFlag{Name: "name", Usage: "call the fork of each test `NAME`", DefaultText: "generated"})}
}

func bisect(c *call) error {
	switch {
	case !c.hasDashes:
		return c.misuse("give two refs, then --, and then the command")
	case c.beforeDashes != 2:
		return c.misuse("give two refs before --, and name a sandbox with -s")
	}
	command, maxOutput, err := c.trialCommand(c.args[2:])
	if err != nil {
		return err
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	keys, err := c.forkKeys(s)
	if err != nil {
		return err
	}
	found, err := s.Bisect(c.ctx(), s.sandbox, wire.Bisect{Good: c.arg(0), Bad: c.arg(1), Command: command.Command, Name: c.String("name"), Keys: keys,
		User: command.User, Cwd: command.Cwd, Env: command.Env, TimeoutMS: command.TimeoutMS, MaxOutput: maxOutput}, c.printTest)
	if err != nil {
		return c.explainInterrupt(err)
	}
	if err := c.printFound(found); err != nil || found.FirstBad != nil {
		return err
	}
	return exitError{code: failed}
}

// printTest keeps stdout for what is found.
func (c *call) printTest(result wire.BisectResult) error {
	if c.Bool("json") {
		return printJSONLine(result)
	}
	printNotes(c, result.Notes...)
	if c.Bool("quiet") {
		return nil
	}
	defer c.tellOfTrial(fmt.Sprintf("%s: %s at %s", result.Verdict, describeEnd(result.ExecResult), nameCommit(result.Commit)))
	return printOutputs(os.Stderr, result.ExecResult)
}

func (c *call) printFound(found wire.Bisected) error {
	if found.FirstBad != nil {
		c.tellOfTrial("the first bad commit is " + nameCommit(*found.FirstBad))
	} else {
		printNotes(c, fmt.Sprintf("with those that were skipped, any of %d commits may be the first bad one", len(found.Candidates)))
	}
	if c.Bool("json") {
		return printJSONLine(found)
	}
	if found.Note != "" {
		printNotes(c, found.Note)
	}
	return printText(func(out io.Writer) {
		for _, commit := range found.Candidates {
			fmt.Fprintln(out, oneLine(commit.ID))
		}
	})
}

func nameCommit(commit wire.Snapshot) string {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	return strings.TrimSpace(shortID(commit.ID) + " " + subject)
}
