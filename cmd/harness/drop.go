package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/dustin/go-humanize/english"

	"harness/mountd/wire"
)

func commitTable(commits []wire.Snapshot) func(io.Writer) {
	return table(commits, nil, func(commit wire.Snapshot) []string {
		return []string{shortID(commit.ID), localTime(commit.CreatedAt), commit.Message}
	})
}

func printCommits(c *call, commits []wire.Snapshot) error {
	return printList(c, commits, func(commit wire.Snapshot) string { return commit.ID }, commitTable(commits))
}

func dropCommand() command {
	return command{name: "drop", args: "REF", least: 1, most: 1, run: drop, suggest: []suggester{refNames}, flags: quietFlags(),
		summary: "take a commit out of the history",
		about: "It cannot be head or a branch's tip. Its descendants stay whole. harness undrop\n" +
			"brings it back, for 7 days or until harness gc.\n\n" + aboutRefs,
		examples: "harness drop HEAD~3"}
}

func drop(c *call) error {
	var dropped wire.Drop
	err := c.onChosen("dropping", func(s session) (err error) {
		dropped, err = s.Drop(c.ctx(), s.sandbox, c.arg(0))
		return err
	})
	for _, commit := range dropped.Commits {
		printNotes(c, fmt.Sprintf("dropped %s %q%s", shortID(commit.ID), commit.Message, howToUndrop(dropped)))
	}
	return err
}

func howToUndrop(dropped wire.Drop) string {
	if dropped.Until.IsZero() {
		return " for good"
	}
	return "; harness undrop undoes that until " + localTime(dropped.Until)
}

func pruneCommand() command {
	return command{name: "prune", args: "[-n] [NAME]", most: 1, run: prune, suggest: []suggester{sandboxNames},
		summary:  "drop the commits that no branch or head leads to",
		about:    "It lists them. harness undrop brings them back, for 7 days or until harness gc.",
		examples: "harness prune -n\nharness prune",
		flags:    outputFlags("their IDs, and only with -n", switchFlag("dry-run", "n", "only list them"))}
}

func prune(c *call) error {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	progress := c.progress("pruning")
	dropped, err := s.Prune(c.ctx(), s.sandbox, wire.Prune{DryRun: c.Bool("dry-run")})
	progress.stop()
	if err != nil || c.Bool("quiet") && !c.Bool("dry-run") {
		return err
	}
	err = printCommits(c, dropped.Commits)
	switch count := english.Plural(len(dropped.Commits), "commit", ""); {
	case len(dropped.Commits) == 0:
		printNotes(c, "a branch or head leads to every commit of "+s.sandbox)
	case c.Bool("dry-run"):
		printNotes(c, fmt.Sprintf("prune would drop %s of %s", count, s.sandbox))
	default:
		printNotes(c, fmt.Sprintf("dropped %s of %s%s", count, s.sandbox, howToUndrop(dropped)))
	}
	return err
}

func undropCommand() command {
	return command{name: "undrop", args: "[ID]", most: 1, run: undrop, flags: outputFlags("their IDs"),
		summary: "bring dropped commits back",
		about: `Without ID it undoes the last drop or prune. With one, which harness reflog shows,
it brings back that commit and the ancestors that were dropped with it.`,
		examples: "harness undrop\nharness undrop 3f9c && harness branch found 3f9c"}
}

func undrop(c *call) error {
	var commits []wire.Snapshot
	err := c.onChosen(waiting, func(s session) (err error) {
		commits, err = s.Undrop(c.ctx(), s.sandbox, wire.Undrop{SnapshotID: c.arg(0)})
		return err
	})
	if err != nil {
		return err
	}
	return printCommits(c, commits)
}

func reflogCommand() command {
	return command{name: "reflog", args: "[NAME]", most: 1, run: reflog, suggest: []suggester{sandboxNames}, flags: outputFlags("the commits' IDs"),
		summary: "show where head and the branches have been",
		about: `The newest line is first. To put a branch back, give its FROM to harness branch -f.
The lines of drop and expire are commits that harness undrop can bring back, and
those of save have the uncommitted work that a checkout left.`,
		examples: "harness reflog\nharness branch -f safe 3f9c"}
}

func reflog(c *call) error {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	moves, err := s.Reflog(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, moves, func(m wire.Move) string { return cmp.Or(m.To, m.From) }, table(moves,
		[]string{"TIME", "ACTION", "REF", "FROM", "TO", "MESSAGE"}, func(m wire.Move) []string {
			return []string{localTime(m.Time), m.Action, m.Ref, shortID(m.From), shortID(m.To), m.Message}
		}))
}
