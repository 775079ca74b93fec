// Harness runs sandboxes whose memory, processes and disk can be committed,
// checked out and forked.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/vmm"
)

func main() {
	vmm.RunLauncher()
	// A run file's arguments must not pass through a flag parser.
	if len(os.Args) > 1 && os.Args[1] == mountd.RunCommand {
		os.Exit(runFile(os.Args[2:]))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	app := &cli.App{
		Name:     "harness",
		Usage:    "git for running machines, driven through files",
		Version:  mountd.Version(),
		Commands: []*cli.Command{setupCommand(), mountCommand(), doctorCommand()},
	}
	if err := app.RunContext(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	}
}
