package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

// This is what map and bisect share.

func trialFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, jobFlags(), forkKeyFlags(), []cli.Flag{
		&cli.StringFlag{Name: "max-output", Usage: "give the last `SIZE` of each output, up to 16MiB", DefaultText: "1MiB"},
		switchFlag("json", "", "print a line of JSON for each"),
		switchFlag("quiet", "q", "leave out the lines on how each ended")})
}

// trialCommand reads jobFlags, and how much output is wanted.
func (c *call) trialCommand(args []string) (command wire.Exec, maxOutput int, err error) {
	timeout := c.Duration("timeout")
	switch {
	case len(args) == 0:
		return command, 0, c.misuse("give a command")
	case timeout < 0:
		return command, 0, c.misuse("--timeout is negative")
	}
	command = wire.Exec{Command: wire.Command{Args: args}, User: c.String("user"), Cwd: c.String("cwd"), Env: c.variables(),
		TimeoutMS: (timeout + time.Millisecond - 1).Milliseconds()}
	texts := append(slices.Clone(args), command.Cwd, c.String("score"))
	for key, value := range command.Env {
		texts = append(texts, key, value)
	}
	if slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }) { // JSON would change it
		return command, 0, c.misuse("the command, its folder and its variables must be UTF-8")
	}
	if c.IsSet("max-output") {
		// Units are powers of 1024 everywhere else, with or without the i.
		spelled := strings.NewReplacer("ki", "ki", "mi", "mi", "k", "ki", "m", "mi").Replace(strings.ToLower(c.String("max-output")))
		size, err := humanize.ParseBytes(spelled)
		if maxOutput = int(min(size, 1<<30)); err != nil || size == 0 {
			return command, 0, c.misuse("--max-output is not a size, such as 64K")
		}
	}
	return command, maxOutput, nil
}

// explainInterrupt keeps an interrupt from passing for a failure of harness.
func (c *call) explainInterrupt(err error) error {
	if c.ctx().Err() == nil {
		return err
	}
	printNotes(c, "interrupted; the daemon removes the forks that it had not kept")
	return exitError{code: interrupted}
}

func (c *call) tellOfTrial(line string) {
	if !c.Bool("quiet") {
		fmt.Fprintln(os.Stderr, "==", oneLine(line))
	}
}

func describeEnd(result wire.ExecResult) string {
	end := fmt.Sprint("exit ", result.ExitCode)
	if result.TimedOut {
		end = "timeout"
	}
	return end
}

// printOutputs ends each with a newline, so that the next one starts a line.
func printOutputs(stdout io.Writer, result wire.ExecResult) error {
	if result.Truncated {
		fmt.Fprintln(os.Stderr, "harness: this is only the end of the output; --max-output gives more")
	}
	_, err := io.WriteString(stdout, wholeLines(result.Stdout, result.StdoutBase64))
	fmt.Fprint(os.Stderr, wholeLines(result.Stderr, result.StderrBase64))
	return err
}

func wholeLines(text string, raw []byte) string {
	if raw != nil {
		text = string(raw)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text
}
