package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"harness/mountd/wire"
)

const aboutSides = `A sandbox's name, or NAME@, stands for its files as they are now, committed or not.
A relative PATH starts at /workspace.`

func diffCommand() command {
	return command{name: "diff", args: "[-p] [--workspace] [A [B]] [-- PATH…]", most: -1, run: diff, suggest: []suggester{sideNames},
		summary: "list the files that changed",
		about: `Compares the commit A, or head, with the commit B, or the live disk. A line is A, M
or D, a tab and a path. A patch is in git's format, with modes, links and binary
files. It is whole, or the command fails.` + "\n\n" + aboutRefs + "\n" + aboutSides,
		examples: "harness diff\nharness diff -p HEAD~1 HEAD -- src\nharness diff --workspace HEAD try1\nharness diff --workspace -p >change.patch",
		flags: outputFlags("the paths", switchFlag("patch", "p", "print a patch"),
			switchFlag("workspace", "", "only the project, less what it ignores, with paths as git apply wants them"))}
}

// sideNames offers refs and sandboxes.
func sideNames(q query) []string { return slices.Concat(refNames(q), sandboxNames(q)) }

func diff(c *call) error {
	request := wire.Comparison{Workspace: c.Bool("workspace"), Patch: c.Bool("patch")}
	if c.hasDashes {
		c.args, request.Paths = c.args[:c.beforeDashes], c.args[c.beforeDashes:]
	}
	if len(c.args) > 2 {
		return c.misuse(fmt.Sprintf("%q is one ref too many; paths go after --", c.args[2]))
	}
	request.From, request.To = c.arg(0), c.arg(1)
	var changes []wire.FileChange
	err := c.onChosen("comparing", func(s session) (err error) {
		changes, err = s.Diff(c.ctx(), s.sandbox, request)
		return err
	})
	if err != nil {
		return err
	}
	onTerminal := isTerminal(os.Stdout)
	return printList(c, changes, func(change wire.FileChange) string { return change.Path }, func(out io.Writer) {
		for _, change := range changes {
			switch {
			case !request.Patch:
				fmt.Fprintf(out, "%s\t%s\n", oneLine(change.Status), oneLine(change.Path))
			case onTerminal:
				fmt.Fprint(out, inert(change.Patch))
			default: // exact, so that it applies
				fmt.Fprint(out, change.Patch)
			}
		}
	})
}
