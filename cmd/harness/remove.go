package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/kballard/go-shellquote"

	"harness/mountd/wire"
)

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func removeCommand() command {
	return command{name: "rm", args: "[--purge] [NAME…]", most: -1, run: remove, suggest: []suggester{sandboxNames},
		summary: "remove a sandbox",
		about: `Without a name it is the current one. harness restore brings it back, for 7 days
or until harness gc. The forks that its guest made go with it; yours live on.`,
		examples: "harness rm\nharness rm try1 try2\nharness rm --purge try3",
		flags:    quietFlags(switchFlag("purge", "", "delete it for good, even if it is removed; needs a name, or an ID if several have that"))}
}

func remove(c *call) error {
	switch {
	case slices.Contains(c.args, ""): // a script's unset variable must not mean the current one
		return c.misuse("the sandbox's name is empty")
	case c.Bool("purge") && len(c.args) == 0:
		return c.misuse("--purge can't be undone, so it needs the sandbox's name")
	}
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	request := s.Remove
	if c.Bool("purge") {
		request = s.Purge
	}
	var failures []error
	for _, name := range slices.Concat([]string{s.sandbox}, c.args[min(1, len(c.args)):]) {
		progress := c.progress("removing")
		removal, err := request(c.ctx(), strings.TrimSuffix(name, "/"))
		progress.stop()
		printRemoval(c, removal)
		failures = append(failures, err)
	}
	s.forgetRemoved(c.ctx())
	return errors.Join(failures...)
}

func printRemoval(c *call, removal wire.Removal) {
	if len(removal.Removed) == 0 {
		return
	}
	first := removal.Removed[0]
	what := fmt.Sprintf("%s, with %s", first.Name, english.Plural(first.Commits, "commit", ""))
	var forks, spared []string
	for _, fork := range removal.Removed[1:] {
		if first.Until.IsZero() && !fork.Until.IsZero() {
			spared = append(spared, fmt.Sprintf("its guest's fork %s has your commits, so it is only removed", fork.Name))
		} else {
			forks = append(forks, fork.Name)
		}
	}
	if len(forks) > 0 {
		what += fmt.Sprintf(" and its guest's %s %s", english.PluralWord(len(forks), "fork", ""), strings.Join(forks, ", "))
	}
	if first.Until.IsZero() {
		printNotes(c, fmt.Sprintf("deleted %s, for good", what))
	} else {
		printNotes(c, fmt.Sprintf("removed %s; %s brings it back until %s", what, shellquote.Join("harness", "restore", first.Name), localTime(first.Until)))
	}
	printNotes(c, append(spared, removal.Notes...)...)
}

func listRemoved(c *call, s session) error {
	all, err := s.Removed(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, all, func(r wire.Removed) string { return r.Name }, table(all,
		[]string{"NAME", "ID", "COMMITS", "IMAGE", "REMOVED", "KEPT UNTIL"}, func(r wire.Removed) []string {
			return []string{r.Name, r.ID, fmt.Sprint(r.Commits), r.Image, localTime(r.RemovedAt), localTime(r.Until)}
		}))
}

func removedNames(q query) []string {
	all, _ := q.daemon.Removed(q.ctx)
	return mapped(all, func(r wire.Removed) string { return r.Name })
}

func restoreCommand() command {
	return command{name: "restore", args: "NAME [NEW-NAME]", least: 1, most: 2, run: restore, suggest: []suggester{removedNames, oneOf()},
		summary: "bring a removed sandbox back",
		about: `It has its history, settings, secrets and disk again. One that was running is
booted; one that was paused still has its memory. Of several with one name it is
the last removed; for another, give the ID that harness ls --removed shows.`,
		examples: "harness restore my-sandbox\nharness restore my-sandbox my-old-sandbox",
		flags:    outputFlags("its name, and no progress")}
}

func restore(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	progress := c.progress("restoring")
	box, err := s.Restore(c.ctx(), strings.TrimSuffix(c.arg(0), "/"), wire.Restore{As: c.arg(1)})
	progress.stop()
	if err != nil {
		return err
	}
	printNotes(c, box.Notes...)
	// rm of the current sandbox left none.
	return errors.Join(s.setCurrent(cmp.Or(s.current(), box.Name)), printResult(c, box, box.Name))
}
