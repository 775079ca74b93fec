// Harness runs sandboxes whose memory, processes and disk can be committed,
// checked out and forked.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	_ "harness/cmd/harness/internal/early" // a launcher or a supervisor never gets as far as main
	"harness/mountd"
)

// Exit codes. A command that runs in a sandbox ends with its own.
const (
	failed      = 1
	misused     = 2
	interrupted = 128 + int(syscall.SIGINT)
	// harnessFailed is the one that no such command's failure is mistaken for.
	harnessFailed = 125
	notFound      = 127
)

// An exitError ends the program with a code, and says why if err is set.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func commands() []command {
	return slices.Concat(
		grouped("Sandboxes", createCommand(), listCommand(), topCommand(), useCommand(), currentCommand(), getCommand(), consoleCommand(), eventsCommand(), removeCommand(), restoreCommand(), renameCommand(), setCommand()),
		grouped("Sandboxes", lifecycleCommands()...),
		grouped("Commands and files", execCommand(), jobsCommand(), logsCommand(), jobCommand(), copyCommand(), diffCommand(), desktopCommand(), mcpCommand()),
		grouped("Network and secrets", networkCommands()...),
		grouped("Agents", agentCommands()...),
		grouped("Workspaces", workspaceCommands()...),
		grouped("History", commitCommand(), logCommand(), branchCommand(), branchesCommand(), checkoutCommand(),
			forkCommand(), mergeCommand(), dropCommand(), pruneCommand(), undropCommand(), reflogCommand()),
		grouped("Many forks", mapCommand(), bisectCommand()),
		grouped("Other hosts", remoteCommands()...),
		grouped("The host", setupCommand(), buildCommand(), imagesCommand(), doctorCommand(), mountCommand(), shutdownCommand(), spaceCommand(), gcCommand(), checkCommand(),
			backupCommand(), repairCommand(), ctlCommand(), tokenCommand(), completionCommand()),
		[]command{daemonCommand(), manualCommand()})
}

func main() {
	os.Exit(run(os.Args))
}

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	var err error
	// The arguments of these two must not pass through a flag parser.
	switch {
	case len(args) > 1 && args[1] == mountd.RunCommand:
		err = runFile(args[2:])
	case len(args) > 1 && args[1] == completeCommand:
		complete(ctx, args[2:])
	default:
		err = newApp().RunContext(ctx, args)
	}
	exit, coded := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return 0
	case !coded && ctx.Err() != nil && errors.Is(err, context.Canceled):
		exit = exitError{interrupted, errors.New("interrupted; what the daemon had begun still finishes")}
	case !coded:
		exit = exitError{failed, err}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "harness:", inert(exit.err.Error()))
	}
	return exit.code
}
