package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd/client"
)

func execCommand() command {
	return command{name: "exec", args: "[OPTION…] [NAME] -- CMD [ARG…]", most: -1, verbatim: true, failure: harnessFailed, run: execute,
		summary: "run a command in a sandbox", suggest: []suggester{sandboxNames, oneOf()},
		about: `It behaves like a local command: arguments go untouched, stdin, stdout and stderr
are streamed, and signals are passed on. The exit code is the command's: 127 if it
was not found, 128+N for a signal, 124 for a timeout, and 125 if harness itself
failed. With --pty and no command, it is a login shell.`,
		examples: "harness exec -- uname -a\nharness exec --pty -- /bin/bash\nharness exec --user root -- apt-get update\nharness exec box --cwd /root/project -e CI=1 --timeout 10m -- make test",
		flags:    append([]cli.Flag{switchFlag("pty", "t", "give it a terminal, which is hung up if harness ends first")}, jobFlags()...)}
}

// jobFlags say how a command is run.
func jobFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "cwd", Aliases: []string{"C"}, Usage: "run it in `DIR`", DefaultText: "the workspace, the image's WORKDIR or the user's home"},
		userFlag("run it as"),
		&cli.GenericFlag{Name: "env", Aliases: []string{"e"}, Value: new(repeated), Usage: "set `KEY=VALUE`, or pass on KEY from here; may be repeated"},
		&cli.DurationFlag{Name: "timeout", Usage: "end it after `TIME`, such as 30s", DefaultText: "the sandbox's"}}
}

func (c *call) variables() map[string]string {
	env := map[string]string{}
	for _, pair := range c.all("env") {
		if key, value, given := strings.Cut(pair, "="); given {
			env[key] = value
		} else if value, set := os.LookupEnv(key); set {
			env[key] = value
		}
	}
	return env
}

func execute(c *call) error {
	command := client.Command{Args: c.args[c.beforeDashes:], User: c.String("user"), Dir: c.String("cwd"), Timeout: c.Duration("timeout"), Env: c.variables()}
	name := strings.Join(c.args[:c.beforeDashes], "")
	switch {
	case len(command.Args) == 0 && !c.Bool("pty"):
		return c.misuse("give a command")
	case c.beforeDashes > 0 && name == "":
		return c.misuse("the sandbox's name is empty")
	case command.Timeout < 0:
		return c.misuse("--timeout is negative")
	}
	s, err := c.connectTo(name)
	if err != nil {
		return err
	}
	if c.Bool("pty") {
		return runOnTerminal(s.Client, s.sandbox, command)
	}
	command.Signals = relayedSignals()
	err = runCommand(context.Background(), s.Client, s.sandbox, command)
	if exit := (exitError{}); errors.As(err, &exit) && exit.code == notFound {
		c.hintAtDashes(s, "exec")
	}
	return err
}

// hintAtDashes is for a command that was not found, and may have been meant as a sandbox's name.
func (c *call) hintAtDashes(s session, before string) {
	if c.hasDashes {
		return
	}
	if box, missing := s.Sandbox(c.ctx(), c.arg(0)); missing == nil {
		printNotes(c, "to run a command in the sandbox "+box.Name+", write harness "+before+" "+box.Name+" -- CMD")
	}
}

// runFile is what a sandbox's run file executes: HOME ID -- CMD [ARG…].
func runFile(args []string) error {
	if len(args) < 4 {
		return exitError{harnessFailed, errors.New("give a command; usage: NAME/run CMD [ARG…]")}
	}
	return runCommand(context.Background(), client.Local(args[0]), args[1], client.Command{Args: args[3:], Signals: relayedSignals()})
}

func runCommand(ctx context.Context, daemon *client.Client, sandbox string, command client.Command) error {
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	code, err := daemon.Run(ctx, sandbox, command)
	if err != nil {
		return exitError{harnessFailed, err}
	}
	return exitError{code: code}
}

func relayedSignals() <-chan os.Signal {
	// Failed writes, and reads of the terminal from the background, become errors.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTIN)
	signals := make(chan os.Signal, 8)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)
	return signals
}
