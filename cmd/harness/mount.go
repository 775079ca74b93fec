package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/mountd/client"
)

func mountCommand() *cli.Command {
	return &cli.Command{
		Name:      "mount",
		Usage:     "run the daemon, and serve the sandboxes as files until SIGTERM or SIGINT",
		ArgsUsage: "[DIR]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen-9p", Usage: "also serve the tree over 9P at `ADDR`: a unix socket's path, or HOST:PORT"},
			&cli.BoolFlag{Name: "no-mount", Usage: "serve the tree over 9P alone"},
			&cli.StringFlag{Name: "ro", Usage: "mount only the files of the commit `NAME@REF`, read-only, from a running daemon"},
		},
		Action: mount,
	}
}

func mount(c *cli.Context) error {
	args, err := parseLateFlags(c)
	if err != nil {
		return err
	}
	if len(args) > 1 {
		return errors.New("mount takes one folder")
	}
	dir := strings.Join(args, "")
	home, err := mountd.OpenHome()
	if err != nil {
		return err
	}
	if c.IsSet("ro") {
		name, ref, _ := strings.Cut(c.String("ro"), "@")
		if name == "" || ref == "" || dir == "" {
			return errors.New("usage: harness mount --ro NAME@REF DIR")
		}
		return client.Local(home.Dir).MountCommit(c.Context, name, ref, dir)
	}
	// A closed log must not end the daemon, nor may a closed terminal end it unsaved.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx := c.Context
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	return mountd.Serve(ctx, mountd.Options{Home: home, Dir: dir, NoMount: c.Bool("no-mount"),
		Listen9P: c.String("listen-9p"), Log: slog.New(slog.NewTextHandler(os.Stderr, nil))})
}
