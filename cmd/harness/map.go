package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

// maxInput is more than any daemon takes in a body by default. It only ends an endless input.
const maxInput = 1 << 30

func mapCommand() command {
	return command{name: "map", args: "-n N|--input FILE [OPTION…] [NAME] -- CMD [ARG…]", most: -1, verbatim: true, failure: harnessFailed, run: mapOver,
		summary: "run a command in many forks of a sandbox", suggest: []suggester{oneOf()},
		about: `Each fork starts from the same instant, and finds its number, from 1, in
HARNESS_INDEX. With --input it gets one line, in HARNESS_INPUT and on stdin. Forks
that are not kept are deleted for good, also if this is interrupted. The exit code
is 0 if all passed or, with --keep first, one did; else 1, or 125 after any error.`,
		examples: `harness map -n 32 -j 8 -- make test
harness map -n 100 --keep failed -- ./flaky-test
harness map --input tasks.txt --score ./check --json -- sh -c './agent "$HARNESS_INPUT"'`,
		flags: trialFlags(
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "run it `N` times", DefaultText: "once for each input"},
			&cli.StringFlag{Name: "input", Aliases: []string{"i"}, TakesFile: true, Usage: "run it for each line of `FILE` that is not blank; - is stdin"},
			&cli.IntFlag{Name: "parallel", Aliases: []string{"j"}, Usage: "have at most `J` forks at once", DefaultText: "the host's CPUs"},
			&cli.StringFlag{Name: "score", Usage: "judge each by `SCRIPT`, on a fresh boot of the disk that it left"},
			&cli.StringFlag{Name: "score-user", Usage: "run the score as `USER`", DefaultText: "the sandbox's, whatever --user is"},
			&cli.StringFlag{Name: "keep", Usage: "keep `WHICH` forks: first (to pass, which ends the rest), passed, failed or all", DefaultText: "none"},
			&cli.StringFlag{Name: "prefix", Usage: "call them `PREFIX`-1 and so on", DefaultText: "generated"},
			&cli.StringFlag{Name: "ref", Usage: "start from `REF`", DefaultText: "this instant"},
			switchFlag("no-history", "", "give each one first commit, and none of the earlier ones"))}
}

func mapOver(c *call) error {
	request, err := c.mapRequest()
	if err != nil {
		return err
	}
	s, err := c.connectTo(c.namedFirst())
	if err != nil {
		return err
	}
	if request.Keys, err = c.forkKeys(s); err != nil {
		return err
	}
	printer := inOrder{call: c, next: 1, waiting: map[int]wire.MapResult{}}
	sum, err := s.Map(c.ctx(), s.sandbox, request, printer.add)
	if err := cmp.Or(printer.flush(), err); err != nil {
		return c.explainInterrupt(err)
	}
	summary := fmt.Sprintf("%d of %d passed", sum.Passed, sum.Count)
	if sum.Errors > 0 {
		summary += fmt.Sprintf("; %d had an error, and no verdict", sum.Errors)
	}
	if len(sum.Kept) > 0 {
		summary += "; kept " + strings.Join(sum.Kept, " ")
	}
	c.tellOfTrial(summary)
	if printer.notFound {
		c.hintAtDashes(s, "map OPTION…")
	}
	switch {
	case sum.OK:
		return nil
	case sum.Errors > 0:
		return exitError{code: harnessFailed}
	}
	return exitError{code: failed}
}

// namedFirst is the sandbox that is named before the dashes, as for exec, or "".
func (c *call) namedFirst() string { return strings.Join(c.args[:c.beforeDashes], "") }

func (c *call) mapRequest() (request wire.Map, err error) {
	command, maxOutput, err := c.trialCommand(c.args[c.beforeDashes:])
	if err != nil {
		return request, err
	}
	// An unset variable in a script must not come to mean the default.
	for _, flag := range []string{"input", "score", "score-user", "keep", "prefix", "ref"} {
		if c.IsSet(flag) && strings.TrimSpace(c.String(flag)) == "" {
			return request, c.misuse("--" + flag + " is empty")
		}
	}
	switch {
	case c.beforeDashes > 0 && c.namedFirst() == "":
		return request, c.misuse("the sandbox's name is empty")
	case c.IsSet("count") == c.IsSet("input"):
		return request, c.misuse("give either -n or --input")
	case c.IsSet("parallel") && c.Int("parallel") < 1:
		return request, c.misuse("-j must be 1 or more")
	}
	request = wire.Map{Command: command.Command, Count: c.Int("count"), Parallel: c.Int("parallel"), Score: wire.Command{Script: c.String("score")},
		Keep: wire.Keep(strings.ToLower(c.String("keep"))), Prefix: c.String("prefix"), Ref: c.String("ref"), NoHistory: c.Bool("no-history"),
		User: command.User, ScoreUser: c.String("score-user"), Cwd: command.Cwd, Env: command.Env, TimeoutMS: command.TimeoutMS, MaxOutput: maxOutput}
	if c.IsSet("input") {
		request.Inputs, err = c.readInputs(c.String("input"))
	}
	return request, err
}

// readInputs reads in the background, as a terminal or a pipe may keep it waiting through an interrupt.
func (c *call) readInputs(path string) ([]string, error) {
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		file := os.Stdin
		if path != "-" {
			file, err = os.Open(path)
		}
		if err == nil {
			defer file.Close()
			text, err = io.ReadAll(io.LimitReader(file, maxInput+1))
		}
		done <- err
	}()
	select {
	case <-c.ctx().Done():
		return nil, exitError{code: interrupted}
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	if len(text) > maxInput {
		return nil, fmt.Errorf("the input is over %d MiB", maxInput>>20)
	}
	return wire.InputLines(text)
}

// inOrder prints outputs in the order of their indexes, which is all that tells them
// apart on stdout. JSON has the index, and is printed at once.
type inOrder struct {
	*call
	next     int
	waiting  map[int]wire.MapResult
	notFound bool // some fork had no such command
}

func (p *inOrder) add(result wire.MapResult) error {
	p.notFound = p.notFound || result.ExitCode == notFound
	if p.Bool("json") {
		return printJSONLine(result)
	}
	p.waiting[result.Index] = result
	for ; p.waiting[p.next].Index != 0; p.next++ {
		if err := p.print(p.next); err != nil {
			return err
		}
	}
	return nil
}

// flush prints those that waited for one which never ended.
func (p *inOrder) flush() error {
	for _, index := range slices.Sorted(maps.Keys(p.waiting)) {
		if err := p.print(index); err != nil {
			return err
		}
	}
	return nil
}

func (p *inOrder) print(index int) error {
	result := p.waiting[index]
	delete(p.waiting, index)
	line := fmt.Sprintf("%d %s: %s in %s", index, result.Outcome(), describeEnd(result.ExecResult), time.Duration(result.TookMS)*time.Millisecond)
	err := printOutputs(os.Stdout, result.ExecResult)
	if result.Score != nil {
		line, err = line+", score "+describeEnd(*result.Score), cmp.Or(err, printOutputs(os.Stdout, *result.Score))
	}
	if result.Kept {
		line += ", kept as " + result.Sandbox
	}
	if result.Input != "" {
		line += fmt.Sprintf(", for %.60q", result.Input)
	}
	p.tellOfTrial(line)
	for _, note := range append(result.Notes, result.Error) {
		if note != "" {
			fmt.Fprintf(os.Stderr, "harness: %d: %s\n", index, oneLine(note))
		}
	}
	return err
}
