package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"harness/mountd/client"
)

// contentFlags say what a new sandbox holds, and what it may reach.
func contentFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "net", Usage: "its network `POLICY`: none, public, or hosts apart by commas", DefaultText: "the daemon's"},
		&cli.GenericFlag{Name: "env", Aliases: []string{"e"}, Value: new(repeated), Usage: "set `KEY=VALUE` for its commands; may be repeated"},
		&cli.DurationFlag{Name: "timeout", Usage: "end jobs that give no limit after `TIME`", DefaultText: "none"},
		&cli.StringFlag{Name: "workspace", TakesFile: true, Usage: "copy the folder `DIR` to /workspace"},
		&cli.StringFlag{Name: "setup", Usage: "run the sh `SCRIPT` once, before the first commit"},
		&cli.StringFlag{Name: "persist", Usage: "`WHAT` harness close keeps: sandbox or workspace", DefaultText: "sandbox"},
		&cli.StringFlag{Name: "git", Usage: "clone `URL` to /workspace"},
		&cli.StringFlag{Name: "branch", Usage: "work on the git branch `NAME`, made if it is missing"},
		&cli.StringFlag{Name: "base", Usage: "start a missing git branch from `NAME`"},
		&cli.IntFlag{Name: "depth", Usage: "clone only `N` commits", DefaultText: "all"},
		&cli.StringFlag{Name: "git-token", Usage: "give git the secret `NAME`, which all sandboxes have"},
		switchFlag("push", "", "commit and push when it is closed or removed"),
	}
}

// addContent reads contentFlags. Paths are made absolute only for a daemon on this machine.
func addContent(c *call, s session, request *client.NewSandbox) (err error) {
	request.Net, request.Setup, request.Persist = c.String("net"), c.String("setup"), c.String("persist")
	request.Workspace, request.TimeoutMS = c.String("workspace"), (c.Duration("timeout") + time.Millisecond - 1).Milliseconds()
	request.Git = client.Git{URL: c.String("git"), Branch: c.String("branch"), Base: c.String("base"), Depth: c.Int("depth"),
		Secret: c.String("git-token"), PushOnExit: c.Bool("push")}
	// An unset variable in a script must not open the network.
	if c.IsSet("net") && request.Net == "" {
		return c.misuse("--net is empty")
	}
	request.Env = map[string]string{}
	for _, pair := range c.all("env") {
		key, value, ok := strings.Cut(pair, "=")
		if request.Env[key] = value; !ok {
			return c.misuse(fmt.Sprintf("%q is not KEY=VALUE", pair))
		}
	}
	if s.url == "" && request.Workspace != "" {
		if request.Workspace, err = filepath.Abs(request.Workspace); err != nil {
			return err
		}
	}
	request.Image, err = s.imageName(request.Image)
	return err
}

// imageName makes ./PATH absolute. No reference begins with a dot.
func (s session) imageName(typed string) (string, error) {
	if s.url == "" && strings.HasPrefix(typed, ".") {
		return filepath.Abs(typed)
	}
	return typed, nil
}

func workspaceCommands() []command {
	prefix := func() cli.Flag {
		return &cli.StringFlag{Name: "prefix", Usage: "begin the sandbox's name with `P`", DefaultText: "key"}
	}
	return []command{
		{name: "open", args: "KEY [--prefix P] [OPTION…]", least: 1, most: 1, run: open, flags: outputFlags("its name, and no progress", append(createFlags(), prefix())...),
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
		{name: "share", args: "HOSTDIR GUESTDIR [ro] [env=NAME]", least: 1, most: 4, run: passOn, flags: []cli.Flag{deleteFlag("end the share at GUESTDIR")},
			summary: "mount a folder of the daemon's host in the guest", about: "A relative HOSTDIR is under the workspace, and is made if it is missing.",
			examples: "harness share ~/datasets /data ro\nharness share out /out env=OUT\nharness share -d /data"},
	}
}

func open(c *call) error {
	return makeSandbox(c, "", func(s session, ctx context.Context, request client.NewSandbox) (client.Sandbox, error) {
		return s.Open(ctx, c.arg(0), c.String("prefix"), request)
	})
}

func closeSandbox(c *call) error {
	var name string
	if len(c.args) > 0 {
		name = client.KeyName(c.arg(0), c.String("prefix"))
	} else if c.IsSet("prefix") {
		return c.misuse("--prefix needs a key")
	}
	if err := c.tell(name, "closing", "close"); err != nil {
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
	files, err := s.Sync(c.ctx(), s.sandbox, c.Bool("dry-run"))
	progress.stop()
	if err != nil {
		return err
	}
	err = printList(c, files, func(f client.SyncedFile) string { return f.Path },
		table(files, nil, func(f client.SyncedFile) []string { return []string{f.Status, f.Path} }))
	if err == nil && slices.ContainsFunc(files, func(f client.SyncedFile) bool { return f.Status == "C" }) {
		return errors.New("files marked C changed on both sides, and are left alone; make the two equal, or put one back")
	}
	return err
}

func imagesCommand() command {
	return command{name: "images", args: "[rm IMAGE…]", most: -1, run: images, flags: outputFlags("their names"), suggest: []suggester{oneOf("rm"), oneOf()},
		summary: "list the images in the daemon's cache, or remove some", about: "Sandboxes keep their disks. A removed image is fetched or built again at its next use.",
		examples: "harness images\nharness images rm ubuntu:24.04"}
}

func images(c *call) error {
	if len(c.args) > 0 && (c.arg(0) != "rm" || len(c.args) == 1) {
		return c.misuse("give no argument, or rm and images")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	if len(c.args) > 0 {
		var failures []error
		for _, typed := range c.args[1:] {
			name, err := s.imageName(typed)
			if err == nil {
				err = s.RemoveImage(c.ctx(), name)
			}
			failures = append(failures, err)
		}
		return errors.Join(failures...)
	}
	all, err := s.Images(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, all, func(i client.Image) string { return i.Name }, table(all, []string{"NAME", "DIGEST", "SIZE", "CREATED"}, func(i client.Image) []string {
		return []string{i.Name, shortID(strings.TrimPrefix(i.Digest, "sha256:")), humanize.IBytes(uint64(i.Size)), i.Made.UTC().Format(time.RFC3339)}
	}))
}
