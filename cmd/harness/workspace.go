package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"harness/mountd/client"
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
		{name: "close", args: "[KEY] [--prefix P]", most: 1, run: closeSandbox, flags: quietFlags(prefix()),
			summary:  "stop a sandbox, or sync its workspace and remove it",
			about:    "Without a key it is the current one. Under --persist workspace it syncs and removes,\nand refuses if there is a conflict. A sandbox made with --push pushes first.",
			examples: "harness close\nharness close ticket-42 --prefix bot"},
		{name: "sync", args: "[NAME]", most: 1, run: syncWorkspace, suggest: []suggester{sandboxNames},
			flags:    outputFlags("the paths", switchFlag("dry-run", "n", "change nothing")),
			summary:  "bring the changes in /workspace back to the host's folder",
			about:    "A line is A, M or D and a path. C is a conflict: the file changed on both sides and\nis left alone, and the exit code is 1.",
			examples: "harness sync -n\nharness sync"},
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
	if err := c.onSandbox(name, "closing", (*client.Client).Close); err != nil {
		return err
	}
	s, err := c.connect()
	if err == nil {
		s.forgetRemoved(c.ctx())
	}
	return err
}

// forgetRemoved leaves no current sandbox if that one is gone, by whatever name.
func (s session) forgetRemoved(ctx context.Context) {
	if name := s.current(); name != "" {
		if _, err := s.Sandbox(ctx, name); errors.Is(err, syscall.ENOENT) {
			_ = os.Remove(s.currentFile())
		}
	}
}

func syncWorkspace(c *call) error {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	progress := c.progress("syncing")
	synced, err := s.Sync(c.ctx(), s.sandbox, wire.Sync{DryRun: c.Bool("dry-run")})
	progress.stop()
	if err != nil {
		return err
	}
	files := synced.Files
	err = printList(c, files, func(f wire.SyncedFile) string { return f.Path },
		table(files, nil, func(f wire.SyncedFile) []string { return []string{f.Status, f.Path} }))
	if err == nil && slices.ContainsFunc(files, func(f wire.SyncedFile) bool { return f.Status == "C" }) {
		return errors.New("files marked C changed on both sides, and are left alone; make the two equal, or put one back")
	}
	return err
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
