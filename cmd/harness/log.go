package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func logCommand() command {
	return command{name: "log", args: "[--graph] [--all] [REF]", most: 1, run: showLog, suggest: []suggester{refNames},
		summary:  "list the history, newest first",
		about:    "A line is a commit's ID, time and message. The history is that of REF or head.\n\n" + aboutRefs,
		examples: "harness log\nharness log --graph\nharness log -q -n 1 safe",
		flags: outputFlags("their IDs",
			switchFlag("graph", "", "draw the branches: all of them, unless REF is given"),
			switchFlag("all", "", "list every commit, also those that checkout saved"),
			&cli.UintFlag{Name: "max-count", Aliases: []string{"n"}, Usage: "list at most `N`", DefaultText: "all"})}
}

func showLog(c *call) error {
	if c.Bool("all") && len(c.args) > 0 {
		return c.misuse("--all goes with no ref")
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	ref := c.arg(0)
	if !c.Bool("all") && !c.Bool("graph") {
		ref = cmp.Or(ref, "HEAD")
	}
	commits, err := s.Commits(c.ctx(), s.sandbox, ref)
	if err != nil {
		return err
	}
	var labels map[string][]string
	if c.Bool("graph") {
		if labels, err = c.labels(s); err != nil {
			return err
		}
		if commits = childrenFirst(commits); ref == "" && !c.Bool("all") {
			commits = withoutSaved(commits, labels)
		}
	}
	if c.IsSet("max-count") {
		commits = commits[:min(uint(len(commits)), c.Uint("max-count"))]
	}
	return printList(c, commits, func(commit wire.Snapshot) string { return commit.ID }, func(out io.Writer) {
		if c.Bool("graph") {
			drawGraph(out, commits, labels)
			return
		}
		for _, commit := range commits {
			fmt.Fprintln(out, oneLine(commit.ID), timeAndMessage(commit))
		}
	})
}

func timeAndMessage(commit wire.Snapshot) string {
	text := commit.CreatedAt.UTC().Format(time.RFC3339) + " " + oneLine(commit.Message)
	if commit.DiskOnly {
		text += " (disk only)"
	}
	return text
}

// labels returns the names that point at each commit.
func (c *call) labels(s session) (map[string][]string, error) {
	box, err := s.Sandbox(c.ctx(), s.sandbox)
	if err != nil {
		return nil, err
	}
	branches, err := s.Branches(c.ctx(), s.sandbox)
	labels := map[string][]string{box.Head: {"HEAD"}}
	for _, branch := range branches {
		if branch.Current {
			labels[box.Head][0] += " -> " + branch.Name
		} else {
			labels[branch.SnapshotID] = append(labels[branch.SnapshotID], branch.Name)
		}
	}
	return labels, err
}

// childrenFirst keeps the order, but for a clock that once went back.
func childrenFirst(commits []wire.Snapshot) []wire.Snapshot {
	unlisted := map[string]wire.Snapshot{}
	for _, commit := range commits {
		unlisted[commit.ID] = commit
	}
	var ordered []wire.Snapshot
	for _, commit := range slices.Backward(commits) {
		start := len(ordered)
		for at, ok := unlisted[commit.ID]; ok; at, ok = unlisted[at.Parent] {
			delete(unlisted, at.ID)
			ordered = append(ordered, at)
		}
		slices.Reverse(ordered[start:])
	}
	slices.Reverse(ordered)
	return ordered
}

// withoutSaved leaves out the automatic commits that nothing builds on.
func withoutSaved(commits []wire.Snapshot, labels map[string][]string) (shown []wire.Snapshot) {
	needed := map[string]bool{}
	for _, commit := range commits {
		if !commit.Automatic || needed[commit.ID] || labels[commit.ID] != nil {
			needed[commit.Parent] = true
			shown = append(shown, commit)
		}
	}
	return shown
}

// drawGraph gives each line of history a lane, until it joins another at their
// common parent. Children come before their parents.
func drawGraph(out io.Writer, commits []wire.Snapshot, labels map[string][]string) {
	var lanes []string // the commit that each leads to; empty if free
	for _, commit := range commits {
		own := slices.Index(lanes, commit.ID)
		if own < 0 {
			if own = slices.Index(lanes, ""); own < 0 {
				own, lanes = len(lanes), append(lanes, "")
			}
		}
		if join := joinLanes(lanes, own, commit.ID); join != "" {
			fmt.Fprintln(out, join)
		}
		for len(lanes) > own+1 && lanes[len(lanes)-1] == "" {
			lanes = lanes[:len(lanes)-1]
		}
		cells := laneCells(lanes)
		cells[own], lanes[own] = "* ", commit.Parent
		label := ""
		if names := labels[commit.ID]; names != nil {
			label = " (" + strings.Join(names, ", ") + ")"
		}
		fmt.Fprintln(out, strings.Join(cells, "")+oneLine(shortID(commit.ID)+label), timeAndMessage(commit))
	}
}

func laneCells(lanes []string) []string {
	cells := slices.Repeat([]string{"  "}, len(lanes))
	for i, id := range lanes {
		if id != "" {
			cells[i] = "│ "
		}
	}
	return cells
}

// joinLanes frees the other lanes that lead to id, and returns the row that shows it.
func joinLanes(lanes []string, own int, id string) string {
	cells, joined := laneCells(lanes), false
	for i := len(lanes) - 1; i > own; i-- {
		switch {
		case lanes[i] == id && !joined:
			cells[i], lanes[i], joined = "╯ ", "", true
		case lanes[i] == id:
			cells[i], lanes[i] = "┴─", ""
		case joined && lanes[i] == "":
			cells[i] = "──"
		case joined:
			cells[i] = "│─"
		}
	}
	if !joined {
		return ""
	}
	cells[own] = "├─"
	return strings.TrimRight(strings.Join(cells, ""), " ")
}
