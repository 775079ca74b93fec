package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"harness/mountd/client"
)

func copyCommand() command {
	return command{name: "cp", args: "SRC DST", least: 2, most: 2, run: copyFiles, suggest: []suggester{copyEnds},
		summary: "copy a file or a folder to or from a sandbox",
		about: `One of the two is NAME:PATH, or :PATH for the current sandbox; SRC may also be
NAME@REF:PATH. A relative PATH starts where commands do, and ~ is the user's home.
As with cp -a, SRC goes into a DST that is a folder and otherwise takes its name,
SRC/. means the contents, and modes, times and link targets are kept. Set-ID bits
and special files stay in the guest. Write ./a:b for a host file with a colon in
its name.`,
		examples: "harness cp ./project box:/root\nharness cp box:/root/project/report.txt .\nharness cp box@HEAD~2:/etc old-etc",
		flags:    quietFlags(switchFlag("recursive", "r R a", "changes nothing: folders are always copied whole"), userFlag("give what is copied in to"))}
}

// cutGuestPath splits [NAME][@REF]:PATH. A ref may have slashes, and a name may not.
func cutGuestPath(text string) (order client.Copy, inGuest bool) {
	where, path, inGuest := strings.Cut(text, ":")
	name, ref, _ := strings.Cut(where, "@")
	if strings.TrimRight(path, "/") == "~" {
		path = "~/." // or its copy on the host would be named ~
	}
	return client.Copy{Sandbox: name, Ref: ref, GuestPath: cmp.Or(path, ".")}, inGuest && !strings.Contains(name, "/")
}

func copyFiles(c *call) error {
	from, fromGuest := cutGuestPath(c.args[0])
	to, toGuest := cutGuestPath(c.args[1])
	order, carry := from, (*client.Client).Download
	switch order.HostPath = c.args[1]; {
	case fromGuest == toGuest:
		return c.misuse("exactly one of SRC and DST must be NAME:PATH")
	case fromGuest && c.IsSet("user"):
		return c.misuse("--user is for a copy into a sandbox; a copy out of one is yours")
	case toGuest && to.Ref != "":
		return c.misuse("a commit never changes, so DST cannot have a ref")
	case toGuest:
		order, carry = to, (*client.Client).Upload
		order.HostPath, order.User = c.args[0], c.String("user")
	}
	s, err := c.connectTo(order.Sandbox)
	if err != nil {
		return err
	}
	progress := c.progress("copying")
	defer progress.stop()
	order.Sandbox, order.Progress = s.sandbox, progress
	order.Skipped = func(name string) { fmt.Fprintf(os.Stderr, "harness: left out the special file %q\n", name) }
	return carry(s.Client, c.ctx(), order)
}
