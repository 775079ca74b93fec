package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/mountd/wire"
)

func forkCommand() command {
	return command{name: "fork", args: "[-n N] [NAME [REF]]", most: 2, run: fork, suggest: []suggester{oneOf(), refNames},
		summary: "make a new running sandbox from this one",
		about: "It starts from REF or from this instant, and its name is printed. The current\nsandbox stays the same. " +
			"With -n it makes NAME-1 to NAME-N: all of them, or none.\n\n" + aboutRefs,
		examples: "harness fork try1\nharness fork try2 HEAD~1\nharness exec \"$(harness fork)\" -- make test\nharness fork -n 32 try --ttl 1h --label run=7",
		flags: outputFlags("its name, and no progress", append([]cli.Flag{
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "make `N` numbered forks", DefaultText: "one, with no number"},
			&cli.StringFlag{Name: "name", Usage: "call it `NAME`", DefaultText: "generated"},
			&cli.StringFlag{Name: "ref", Usage: "start from `REF`", DefaultText: "this instant"},
			&cli.BoolFlag{Name: "no-history", Usage: "give it one first commit, and none of the earlier ones"}}, forkKeyFlags()...)...)}
}

// notForkKeys names the keys of create that a fork can't be given.
func notForkKeys() (names []string) {
	for _, key := range mountd.Keys() {
		if !slices.Contains(wire.ForkKeys(), key.Name) {
			names = append(names, key.Name)
		}
	}
	return names
}

// forkKeyFlags show no default, as that is whatever the source has.
func forkKeyFlags() (flags []cli.Flag) {
	for _, key := range createKeys(notForkKeys()) {
		key.Default = "the source's"
		flags = append(flags, flagOf(key))
	}
	return flags
}

func (c *call) forkKeys(s session) (wire.Keys, error) { return c.keys(s, notForkKeys()...) }

func fork(c *call) error {
	if c.IsSet("name") && len(c.args) > 0 || c.IsSet("ref") && len(c.args) > 1 {
		return c.misuse("the name or the ref is given twice")
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	request := wire.Fork{Name: c.String("name") + c.arg(0), Ref: c.String("ref") + c.arg(1), NoHistory: c.Bool("no-history")}
	if request.Keys, err = c.forkKeys(s); err != nil {
		return err
	}
	if c.IsSet("count") {
		return forkMany(c, s, wire.ForkMany{Count: c.Int("count"), Prefix: request.Name, Ref: request.Ref, NoHistory: request.NoHistory, Keys: request.Keys})
	}
	progress := c.progress("forking")
	made, err := s.Fork(c.ctx(), s.sandbox, request)
	progress.stop()
	if err != nil {
		return err
	}
	printNotes(c, made.Notes...)
	return printResult(c, made, made.Name)
}

func forkMany(c *call, s session, request wire.ForkMany) error {
	progress := c.progress("forking")
	forks, err := s.ForkMany(c.ctx(), s.sandbox, request)
	progress.stop()
	if err != nil {
		return err
	}
	for _, fork := range forks {
		for _, note := range fork.Notes {
			printNotes(c, fork.Name+": "+note)
		}
	}
	return printList(c, forks, func(fork wire.Sandbox) string { return fork.Name }, func(out io.Writer) {
		for _, fork := range forks {
			fmt.Fprintln(out, oneLine(fork.Name))
		}
	})
}
