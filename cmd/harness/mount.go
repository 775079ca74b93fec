package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd"
)

func mountCommand() command {
	return command{name: "mount", args: "[DIR] [--listen ADDR] [--listen-e2b ADDR] [--listen-9p ADDR], or --ro NAME@REF DIR", most: 1, run: mount,
		summary: "run the daemon, and serve the sandboxes as files", suggest: []suggester{hostFiles},
		about: `It runs until SIGTERM or SIGINT, and then pauses the sandboxes. It takes over from a
daemon that another command started. DIR is /harness where that may be used, and
else ~/harness. With --ro it is no daemon, and mounts one commit's files.`,
		examples: "harness mount ~/harness\nharness mount --no-mount --listen 127.0.0.1:8080\nharness mount --ro box@main /tmp/main",
		flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "also serve the HTTP API at `ADDR`, [HOST]:PORT, to those with a token"},
			&cli.StringFlag{Name: "listen-e2b", Usage: "also serve E2B's API at `ADDR`, to those with a key from token create --e2b"},
			&cli.StringFlag{Name: "tls-cert", TakesFile: true, Usage: "serve those over TLS, with the PEM certificate in `FILE`"},
			&cli.StringFlag{Name: "tls-key", TakesFile: true, Usage: "the PEM key of that certificate, in `FILE`"},
			&cli.StringFlag{Name: "listen-9p", Usage: "also serve the tree over 9P at `ADDR`: a unix socket's path, or HOST:PORT"},
			switchFlag("no-mount", "", "mount no tree, and serve only the API and any --listen-9p"),
			&cli.StringFlag{Name: "ro", Usage: "mount only the files of the commit `NAME@REF`, read-only"}}}
}

// daemonCommand is what other commands start when no daemon runs.
func daemonCommand() command {
	return command{name: "daemon", summary: "run the daemon that other commands start when none runs",
		about:    "It mounts no tree. You need not run it yourself: harness mount starts a daemon with\nthe options that you choose, and harness shutdown ends one.",
		examples: "harness mount --no-mount\nharness shutdown",
		run:      func(c *call) error { return serve(c, mountd.Options{NoMount: true, Yields: true}) }}
}

func mount(c *call) error {
	if c.Bool("no-mount") && len(c.args) > 0 {
		return c.misuse("--no-mount takes no folder")
	}
	if !c.IsSet("ro") {
		return serve(c, mountd.Options{Dir: c.arg(0), NoMount: c.Bool("no-mount"), Listen9P: c.String("listen-9p"),
			Listen: c.String("listen"), ListenE2B: c.String("listen-e2b"), TLSCert: c.String("tls-cert"), TLSKey: c.String("tls-key")})
	}
	if slices.ContainsFunc([]string{"listen", "listen-e2b", "listen-9p", "tls-cert", "tls-key"}, c.IsSet) {
		return c.misuse("--ro runs no daemon, so it cannot listen")
	}
	name, ref, _ := strings.Cut(c.String("ro"), "@")
	if name == "" || ref == "" || len(c.args) == 0 {
		return c.misuse("--ro takes NAME@REF, and then a folder")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	return mountCommit(c.ctx(), s.Client, name, ref, c.arg(0))
}

func serve(c *call, options mountd.Options) (err error) {
	if options.Home, err = mountd.OpenHome(); err != nil {
		return err
	}
	// A closed log must not end the daemon, nor may a closed terminal end it unsaved.
	ctx, stop := surviveHangUp(c.ctx())
	defer stop()
	options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	tuneRuntime()
	return mountd.Serve(ctx, options)
}

// surviveHangUp makes a closed output harmless, and has a closed terminal end only the context.
func surviveHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
