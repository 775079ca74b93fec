package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"harness/mountd/client"
)

// harnessFailed is the exit code that no command's own failure is mistaken for.
const harnessFailed = 125

// runFile is what a sandbox's run file executes: HOME ID -- CMD [ARG…].
func runFile(args []string) int {
	if len(args) < 4 {
		fmt.Fprintln(os.Stderr, "harness: give a command; usage: NAME/run CMD [ARG…]")
		return harnessFailed
	}
	code, err := client.Local(args[0]).Run(context.Background(), args[1],
		client.Command{Args: args[3:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Signals: relayedSignals()})
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		return harnessFailed
	}
	return code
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
