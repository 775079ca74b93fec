package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/mountd"
)

// A command is described once, for the parser, the help, the manual and completion.
type command struct {
	name, args, summary string
	aliases             []string
	group               string // none hides it
	about, examples     string
	flags               []cli.Flag
	least, most         int // arguments; most is unlimited if negative
	// verbatim ends the flags at the first argument, as the rest is not ours.
	verbatim bool
	// dashedArgs takes an unknown option of one dash for an argument, as in kill -9.
	dashedArgs bool
	// hint follows the complaint about a word too many, or an unknown subcommand.
	hint string
	// failure, if set, is the exit code of every error.
	failure     int
	suggest     []suggester // for each argument; the last one repeats
	run         func(*call) error
	subcommands []command
}

func grouped(group string, commands ...command) []command {
	for i := range commands {
		commands[i].group = group
	}
	return commands
}

const (
	appSummary = "git for running machines, driven through files"
	appAbout   = `A sandbox is a small virtual machine whose memory, processes and disk can be
committed, checked out and forked. The first command starts a daemon if none runs.`
	appExamples = `harness create --name my-sandbox
harness exec -- uname -a
harness exec --pty -- /bin/bash
harness commit -m "before the risky part"
harness branch safe
harness checkout safe
harness rm`
)

// globalFlags are accepted before a command's name and after it.
func globalFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "sandbox", Aliases: []string{"s"}, EnvVars: []string{"HARNESS_SANDBOX"},
			Usage: "act on the sandbox `NAME`, not on the current one"},
		&cli.StringFlag{Name: "url", EnvVars: []string{"HARNESS_URL"}, Usage: "talk to the daemon at `URL`, not to the local one"},
		&cli.StringFlag{Name: "token", EnvVars: []string{"HARNESS_TOKEN"}, Usage: "the `TOKEN` for that daemon, in place of config.toml's"},
		&cli.StringFlag{Name: "ca-file", EnvVars: []string{"HARNESS_CA_FILE"}, TakesFile: true,
			Usage: "trust the PEM certificates in `FILE` for that daemon"},
	}
}

func newApp() *cli.App {
	app := &cli.App{Name: "harness", Usage: appSummary, Version: mountd.Version(), Flags: globalFlags(),
		UsageText: "harness COMMAND [OPTION…] [ARGUMENT…]", Description: describe(appAbout, appExamples),
		Action: command{}.noCommand, OnUsageError: badFlag, ExitErrHandler: func(*cli.Context, error) {}}
	for _, c := range commands() {
		app.Commands = append(app.Commands, c.build("harness"))
	}
	return app
}

func describe(about, examples string) string {
	return strings.TrimSpace(about + "\n\nExamples:\n  " + strings.ReplaceAll(examples, "\n", "\n  "))
}

func (c command) usage(parent string) string {
	return strings.TrimSpace(parent + " " + c.name + " " + c.args)
}

func (c command) build(parent string) *cli.Command {
	built := &cli.Command{Name: c.name, Aliases: c.aliases, Usage: c.summary, UsageText: c.usage(parent), Flags: c.flags,
		Description: describe(c.about, c.examples), Category: c.group, Hidden: c.group == "" && parent == "harness",
		HideHelpCommand: true, OnUsageError: badFlag, Action: c.noCommand}
	for _, sub := range c.subcommands {
		built.Subcommands = append(built.Subcommands, sub.build(parent+" "+c.name))
	}
	if c.run == nil {
		built.Flags = nil
		return built
	}
	built.SkipFlagParsing = true
	built.CustomHelpTemplate = cli.CommandHelpTemplate + "\nharness --help lists the options of all commands, such as -s NAME and --url URL.\n"
	built.Action = func(context *cli.Context) error {
		err := c.invoke(context)
		if exit, coded := errors.AsType[exitError](err); c.failure != 0 && err != nil && (!coded || exit.err != nil) {
			return exitError{c.failure, err}
		}
		return err
	}
	return built
}

func (c command) invoke(context *cli.Context) error {
	call := &call{Context: context}
	err := call.parse(c)
	switch {
	case err != nil && len(call.args) >= c.most:
		return call.misuse(c.hinted(err.Error()))
	case err != nil:
		return call.misuse(err.Error())
	case call.Bool("help"):
		cli.HelpPrinter(context.App.Writer, context.Command.CustomHelpTemplate, context.Command)
		return nil
	case len(call.args) < c.least:
		return call.misuse("an argument is missing")
	case !c.verbatim && slices.Contains(call.args, ""):
		// An unset variable in a script must not come to mean the current sandbox.
		return call.misuse("an argument is empty")
	case c.most >= 0 && len(call.args) > c.most:
		return call.misuse(c.hinted(fmt.Sprintf("%q is one argument too many", call.args[c.most])))
	}
	return c.run(call)
}

func (c command) hinted(complaint string) string {
	if c.hint == "" {
		return complaint
	}
	return complaint + "; " + c.hint
}

// badFlag words a mistake before a command's name as parse words one after it.
func badFlag(c *cli.Context, err error, _ bool) error {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		err = fmt.Errorf("unknown option %s; a command's options go after its name", dashed(name))
	} else if name, ok := strings.CutPrefix(err.Error(), "flag needs an argument: -"); ok {
		err = fmt.Errorf("%s lacks its value", dashed(name))
	}
	return exitError{misused, fmt.Errorf("%w; see %s --help", err, c.Command.HelpName)}
}

func dashed(flag string) string {
	if len(flag) == 1 {
		return "-" + flag
	}
	return "--" + flag
}

func (c command) noCommand(context *cli.Context) error {
	complaint := "give a command"
	if context.Args().Present() {
		complaint = fmt.Sprintf("unknown command %q", context.Args().First())
	}
	return exitError{misused, errors.New(c.hinted(complaint + "; " + context.Command.HelpName + " --help lists them"))}
}
