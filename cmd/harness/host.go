package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/mountd/client"
	"harness/mountd/image"
	"harness/mountd/wire"
)

func setupCommand() command {
	return command{name: "setup", args: "[IMAGE…]", most: -1, suggest: []suggester{oneOf(image.BuiltIn()...)},
		summary: "make the kernel, the images and a back end ready",
		about: `It is safe to repeat. The images are debian, busybox and dev, unless you name others.
It also fetches Firecracker, on a host that has KVM.`,
		examples: "harness setup\nharness setup debian busybox",
		run: func(c *call) error {
			home, err := mountd.OpenHome()
			if err != nil {
				return err
			}
			if err := mountd.Setup(c.ctx(), home, c.args, os.Stderr); err != nil || !slices.Contains(c.args, image.Interpreter) {
				return err
			}
			return setUpInterpreter(c, client.Local(home.Dir))
		}}
}

// setUpInterpreter has the daemon build the running template, which takes longer than
// an SDK waits for its first sandbox. A daemon that it started would be in the way of
// harness mount, so it ends that, unless a sandbox runs there.
func setUpInterpreter(c *call, daemon *client.Client) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	_, absent := daemon.Sandboxes(c.ctx())
	if err := daemon.StartDaemon(c.ctx(), []string{program, daemonCommand().name}); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "starting the Jupyter kernel of %s, and saving it\n", image.Interpreter)
	// The ttl removes it if this command is interrupted.
	first, err := daemon.Create(c.ctx(), wire.Create{Image: image.Interpreter, Keys: wire.Keys{"ttl": {"1m"}}})
	if err == nil {
		_, err = daemon.Purge(c.ctx(), first.ID)
	}
	others, listErr := daemon.Sandboxes(c.ctx())
	if absent == nil || listErr != nil || slices.ContainsFunc(others, func(s wire.Sandbox) bool { return s.State == "running" }) {
		return err
	}
	_, unsaved := daemon.Shutdown(c.ctx())
	return errors.Join(err, unsaved)
}

func doctorCommand() command {
	return command{name: "doctor", summary: "say what works on this host, which back end it will use, and why",
		about: `It fails if sandboxes cannot run here, and says how to mend that. --full takes about
a minute, leaves your sandboxes alone, and prints a report that you can publish.`,
		examples: "harness doctor\nharness doctor --again\nharness doctor --full",
		flags: []cli.Flag{switchFlag("again", "", "repeat the back ends' trials"),
			switchFlag("full", "", "mount, boot, commit, check out and fork on each back end, and time them")},
		run: func(c *call) error {
			home, err := mountd.OpenHome()
			if err != nil {
				return err
			}
			if c.Bool("full") {
				return fullDoctor(c, home)
			}
			return mountd.Doctor(c.ctx(), home, c.Bool("again"), os.Stdout, os.Stderr)
		}}
}

func fullDoctor(c *call, home mountd.Home) error {
	// A closed pipe or terminal must not end it before it has cleaned up.
	ctx, stop := surviveHangUp(c.ctx())
	defer stop()
	err := mountd.FullDoctor(ctx, home, c.Bool("again"), os.Stdout, os.Stderr)
	if errors.Is(err, context.Canceled) {
		return exitError{interrupted, errors.New("interrupted")}
	}
	return err
}

func shutdownCommand() command {
	return command{name: "shutdown", summary: "end the daemon", flags: quietFlags(), run: shutdown,
		about: "Its sandboxes are paused, and go on when they are next used. It fails if one\ncould not be saved; that one will boot from its disk.", examples: "harness shutdown"}
}

func shutdown(c *call) error {
	remote, err := openRemote(c.String)
	if err != nil {
		return err
	}
	daemon, err := remote.client()
	if err != nil {
		return err
	}
	progress := c.progress("pausing the sandboxes")
	ran, err := daemon.Shutdown(c.ctx())
	progress.stop()
	if !ran && !c.Bool("quiet") {
		fmt.Fprintln(os.Stderr, "no daemon was running")
	}
	return err
}

func checkCommand() command {
	return command{name: "check", summary: "verify every commit and chunk", flags: quietFlags(),
		about: "It fails, and names them, if any are damaged.", examples: "harness check",
		run: func(c *call) error { return c.onDaemon("checking", (*client.Client).Check) }}
}
