package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func workspaceCommands() []command {
	prefix := func() cli.Flag {
		return &cli.StringFlag{Name: "prefix", Usage: "begin the sandbox's name with `P`", DefaultText: "key"}
	}
	return []command{
		{name: "open", args: "KEY [--prefix P] [OPTION…]", least: 1, most: 1, run: open, flags: outputFlags("its name, and no progress", append(keyFlags(), prefix())...),
			summary:  "make or resume the sandbox of a key, and make it the current one",
			about:    "A key is any text, and always leads to the same name, which is printed. The other\noptions are those of create, and count only when the sandbox is made.",
			examples: "harness open \"$PWD\" --workspace . --persist workspace\nharness open ticket-42 --prefix bot"},
		{name: "close", args: "[KEY] [--prefix P] [-f]", most: 1, run: closeSandbox,
			flags:    quietFlags(prefix(), switchFlag("force", "f", "sync with -f, and give up what no sync brings back")),
			summary:  "stop a sandbox, or sync its workspace and remove it",
			about:    "Without a key it is the current one. Under --persist workspace it syncs and removes,\nand refuses if there is a conflict or work would be lost. A sandbox made with --push\npushes first.",
			examples: "harness close\nharness close ticket-42 --prefix bot"},
		syncCommand(),
		{name: "share", args: "HOSTDIR GUESTDIR [ro] [env=NAME]", least: 1, most: 4, run: share, flags: []cli.Flag{deleteFlag("end the share at GUESTDIR")},
			summary: "mount a folder of the daemon's host in the guest", about: "A relative HOSTDIR is under the workspace, and is made if it is missing.",
			examples: "harness share ~/datasets /data ro\nharness share out /out env=OUT\nharness share -d /data"},
	}
}

func open(c *call) error {
	return makeSandbox(c, "", func(s session, ctx context.Context, request wire.Create) (wire.Sandbox, error) {
		return s.Open(ctx, wire.Open{Key: c.arg(0), Prefix: c.String("prefix"), Create: request})
	})
}

func closeSandbox(c *call) error {
	var name string
	if len(c.args) > 0 {
		name = wire.KeyName(c.arg(0), c.String("prefix"))
	} else if c.IsSet("prefix") {
		return c.misuse("--prefix needs a key")
	}
	s, err := c.connectTo(name)
	if err != nil {
		return err
	}
	progress := c.progress("closing")
	closed, err := s.Close(c.ctx(), s.sandbox, wire.Close{Force: c.Bool("force"), From: c.place(s, name)})
	if progress.stop(); err != nil {
		return err
	}
	s.forgetRemoved(c.ctx())
	if synced := closed.Synced; synced != nil {
		printHeading(c, *synced)
		printNotes(c, append(describeFiles("on the host", synced.Files), synced.Notes...)...)
	}
	if closed.Removal != nil {
		printRemoval(c, *closed.Removal)
	}
	return nil
}

// forgetRemoved leaves no current sandbox if that one is gone, by whatever name.
func (s session) forgetRemoved(ctx context.Context) {
	if name := s.current(); name != "" {
		if _, err := s.Sandbox(ctx, name); errors.Is(err, syscall.ENOENT) {
			_ = os.Remove(s.currentFile())
		}
	}
}

func share(c *call) error {
	if c.Bool("delete") != (len(c.args) == 1) {
		return c.misuse("give two folders, or -d and one")
	}
	if c.Bool("delete") {
		return c.onChosen(waiting, func(s session) error { return s.Unshare(c.ctx(), s.sandbox, c.arg(0)) })
	}
	request := wire.Share{Host: c.arg(0), Guest: c.arg(1)}
	for _, word := range c.args[2:] {
		if name, ok := strings.CutPrefix(word, "env="); ok && name != "" {
			request.Env = name
		} else if strings.EqualFold(word, "ro") {
			request.ReadOnly = true
		} else {
			return c.misuse(fmt.Sprintf("unknown option %q", word))
		}
	}
	return c.onChosen(waiting, func(s session) error { return s.Share(c.ctx(), s.sandbox, request) })
}
