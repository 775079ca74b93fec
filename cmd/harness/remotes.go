package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"harness/mountd/client"
	"harness/mountd/wire"
)

const aboutPlaces = `NAME is a sandbox; without it, the current one. Without REMOTE it is where the
sandbox was cloned from or first pushed to, else origin, else the only remote.`

func remoteCommands() []command {
	return []command{
		{name: "remote", summary: "manage the buckets and folders that sandboxes are pushed to",
			about:    "Only these are ever written to. An S3 remote uses the daemon's AWS settings.",
			examples: "harness remote add origin s3://my-bucket/sandboxes\nharness remote ls",
			subcommands: []command{
				{name: "add", args: "NAME URL", least: 2, most: 2, run: addRemote, summary: "add a remote",
					about:    "URL is a folder, or s3://BUCKET/PREFIX with any of ?endpoint=URL&region=REGION&profile=PROFILE.",
					examples: "harness remote add disk /mnt/sandboxes\nharness remote add lab 's3://boxes?endpoint=https://s3.example.com'",
					flags:    []cli.Flag{switchFlag("force", "f", "change the URL of a remote that has moved")}},
				{name: "ls", aliases: []string{"list"}, args: "[REMOTE]", most: 1, run: listRemotes, flags: outputFlags("their names"),
					summary: "list the remotes, or the sandboxes in one", about: "Bytes are counted since the daemon started.",
					examples: "harness remote ls\nharness remote ls origin"},
				{name: "rm", aliases: []string{"remove"}, args: "NAME", least: 1, most: 1, summary: "forget a remote",
					about: "What is in it stays.", examples: "harness remote rm origin",
					run: removeRemote},
			}},
		{name: "push", args: "[NAME] [REMOTE[/AS]]", most: 2, run: push, suggest: []suggester{sandboxNames},
			summary: "send a sandbox's branches to a remote",
			about: "It sends commits, so commit first to move the machine as it is now.\n" + aboutPlaces +
				"\n\nWith no argument, in a sandbox made with --git, it commits and pushes that clone instead.",
			examples: "harness commit && harness push my-sandbox\nharness push my-sandbox backup/nightly",
			flags:    quietFlags(switchFlag("force", "f", "overwrite branches there whose commits have been pulled"))},
		{name: "pull", args: "[NAME] [REMOTE[/AS]]", most: 2, run: pull, suggest: []suggester{sandboxNames},
			summary: "bring a sandbox's branches up to a remote's",
			about: "If the current branch moves it is checked out, and checkout - undoes that. One that\n" +
				"has diverged stays, and theirs arrives as REMOTE/BRANCH.\n" + aboutPlaces,
			examples: "harness pull my-sandbox", flags: quietFlags(bootFlag())},
		{name: "clone", args: "REMOTE/NAME [NEW-NAME]", least: 1, most: 2, run: clone,
			summary:  "run a remote's sandbox here, and make it the current one",
			about:    "Its processes go on where they were committed. It runs before its download ends.",
			examples: "harness clone origin/my-sandbox\nharness clone --net none origin/my-sandbox copy",
			flags:    arrivalFlags(switchFlag("lazy", "", "download only what is read, until harness fetch"))},
		{name: "fetch", summary: "finish the download of all clones", flags: quietFlags(),
			about: "After that they need their remotes no more.", examples: "harness fetch",
			run: func(c *call) error { return c.onDaemon("downloading", (*client.Client).Fetch) }},
		exportCommand(), importCommand(),
	}
}

func bootFlag() cli.Flag {
	return switchFlag("boot", "", "start from the commit's disk, without its memory and processes")
}

func arrivalFlags(more ...cli.Flag) []cli.Flag {
	return outputFlags("its name, and no progress", append(more, bootFlag(),
		&cli.StringFlag{Name: "name", Usage: "call it `NAME`", DefaultText: "as it was called"},
		&cli.StringFlag{Name: "branch", Aliases: []string{"b"}, Usage: "start on `BRANCH`", DefaultText: "the one it was on"},
		&cli.StringFlag{Name: "net", Usage: "its network `POLICY`", DefaultText: "the daemon's"},
		&cli.StringFlag{Name: "backend", Usage: "run it on `BACKEND` alone"})...)
}

// arrive reads arrivalFlags, and makes what ask gives the current sandbox.
func (c *call) arrive(doing string, ask func(session, wire.Clone, *progress) (wire.Sandbox, error)) error {
	if c.IsSet("name") && len(c.args) > 1 {
		return c.misuse("the name is given twice")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	progress := c.progress(doing)
	made, err := ask(s, wire.Clone{Source: c.args[0], Name: cmp.Or(c.String("name"), c.arg(1)), Branch: c.String("branch"),
		Backend: c.String("backend"), Net: c.String("net"), Boot: c.Bool("boot"), Lazy: c.Bool("lazy")}, progress)
	progress.stop()
	if err != nil {
		return err
	}
	return errors.Join(s.setCurrent(made.Name), printResult(c, made, made.Name))
}

func clone(c *call) error {
	return c.arrive("cloning", func(s session, order wire.Clone, _ *progress) (wire.Sandbox, error) {
		return s.Clone(c.ctx(), order)
	})
}

func push(c *call) error {
	name, place := c.transferEnds()
	var pushed wire.Pushed
	err := c.onSandbox(name, "pushing", func(daemon *client.Client, ctx context.Context, sandbox string) (err error) {
		pushed, err = daemon.Push(ctx, sandbox, wire.Push{Remote: place, Force: c.Bool("force"), OrGit: len(c.args) == 0})
		return err
	})
	printNotes(c, pushed.Notes...)
	return err
}

func pull(c *call) error {
	name, place := c.transferEnds()
	return c.onSandbox(name, "pulling", func(daemon *client.Client, ctx context.Context, sandbox string) error {
		return errorOf(daemon.Pull(ctx, sandbox, wire.Pull{Remote: place, Boot: c.Bool("boot")}))
	})
}

// transferEnds reads the arguments of push and pull. A lone one is a remote if there
// is such a remote and no such sandbox. Errors are left for the request that follows.
func (c *call) transferEnds() (sandbox, place string) {
	if len(c.args) != 1 {
		return c.arg(0), c.arg(1)
	}
	if s, err := c.connect(); err == nil {
		remotes, _ := s.Remotes(c.ctx())
		remote, _, _ := strings.Cut(c.arg(0), "/")
		_, err = s.Sandbox(c.ctx(), strings.TrimSuffix(c.arg(0), "/"))
		if errors.Is(err, syscall.ENOENT) && slices.ContainsFunc(remotes, func(r wire.Remote) bool { return r.Name == remote }) {
			return "", c.arg(0)
		}
	}
	return c.arg(0), ""
}

func removeRemote(c *call) error {
	return c.onDaemon("working", func(daemon *client.Client, ctx context.Context) error { return daemon.RemoveRemote(ctx, c.arg(0)) })
}

func addRemote(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	address := c.args[1]
	// With a colon it is more likely a mistyped URL, which the daemon will say.
	if s.url == "" && !strings.Contains(address, ":") {
		if address, err = filepath.Abs(address); err != nil {
			return err
		}
	}
	return s.AddRemote(c.ctx(), wire.AddRemote{Name: c.args[0], URL: address, Force: c.Bool("force")})
}

func listRemotes(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	if len(c.args) > 0 {
		names, err := s.RemoteSandboxes(c.ctx(), c.args[0])
		if err != nil {
			return err
		}
		return printList(c, names, func(name string) string { return name }, func(out io.Writer) {
			for _, name := range names {
				fmt.Fprintln(out, oneLine(c.args[0]+"/"+name))
			}
		})
	}
	remotes, err := s.Remotes(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, remotes, func(r wire.Remote) string { return r.Name }, table(remotes,
		[]string{"NAME", "URL", "SENT", "FETCHED", "DOWNLOAD"}, func(r wire.Remote) []string {
			return []string{r.Name, r.URL, humanize.IBytes(uint64(r.Sent)), humanize.IBytes(uint64(r.Fetched)), cmp.Or(r.Error, r.Download)}
		}))
}
