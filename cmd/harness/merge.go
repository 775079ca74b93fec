package main

import (
	"fmt"
	"io"
	"os"

	"harness/mountd/wire"
)

func mergeCommand() command {
	return command{name: "merge", args: "[-n] [--ours|--theirs] REF [PATH…]", least: 1, most: -1, run: merge, suggest: []suggester{sideNames},
		summary: "bring in the file changes of a fork, a branch or a commit",
		about: `Merges the PATHs, or /workspace, or without one the folder where commands start.
It writes to the live disk, three ways from the common commit.
It commits first, so checkout HEAD undoes it. A line is A, M or D, or C for
a conflict: that file stays as it is, and the exit code is 1. Git folders are never
mixed, and ignored files are left out unless they are named.` + "\n\n" + aboutRefs + "\n" + aboutSides,
		examples: "harness merge try1\nharness merge -n feature src\nharness merge --theirs try2 go.sum",
		flags: outputFlags("the paths", switchFlag("dry-run", "n", "only say what it would do"),
			switchFlag("ours", "", "settle each conflict by keeping this sandbox's file"),
			switchFlag("theirs", "", "settle each conflict by taking the other side's file"))}
}

func merge(c *call) error {
	request := wire.Merge{Ref: c.args[0], Paths: c.args[1:], Ours: c.Bool("ours"), Theirs: c.Bool("theirs"), DryRun: c.Bool("dry-run")}
	if request.Ours && request.Theirs {
		return c.misuse("give either --ours or --theirs")
	}
	var merged wire.Merged
	var into string
	err := c.onChosen("merging", func(s session) (err error) {
		into = s.sandbox
		merged, err = s.Merge(c.ctx(), s.sandbox, request)
		return err
	})
	if err != nil {
		return err
	}
	if err := printMerged(c, merged); err != nil {
		return err
	}
	if !c.Bool("quiet") && !c.Bool("json") {
		for _, note := range merged.Notes(request, into) {
			fmt.Fprintln(os.Stderr, "harness:", oneLine(note))
		}
	}
	return merged.Err()
}

func printMerged(c *call, merged wire.Merged) error {
	if c.Bool("json") {
		return printJSON(merged)
	}
	return printText(func(out io.Writer) {
		line := func(status, path, rest string) {
			if c.Bool("quiet") {
				fmt.Fprintln(out, oneLine(path))
			} else {
				fmt.Fprintf(out, "%s\t%s%s\n", oneLine(status), oneLine(path), rest)
			}
		}
		for _, change := range merged.Changes {
			line(change.Status, change.Path, "")
		}
		for _, conflict := range merged.Conflicts {
			line("C", conflict.Path, "\t"+oneLine(conflict.Reason))
		}
	})
}
