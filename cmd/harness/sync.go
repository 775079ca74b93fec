package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"harness/mountd/wire"
)

func syncCommand() command {
	return command{name: "sync", args: "[NAME] [OPTION…] [-- PATH…]", most: -1, run: syncWorkspace, suggest: []suggester{sandboxNames},
		flags: outputFlags("the paths, and no notes", switchFlag("dry-run", "n", "change nothing"),
			switchFlag("in", "", "only take the host's changes into the guest"),
			switchFlag("ours", "", "settle each conflict, or those at PATH…, with the host's file"),
			switchFlag("theirs", "", "settle them with the guest's file"),
			switchFlag("undo", "", "put back what the last sync replaced on the host"),
			switchFlag("redo", "", "take back the last undo"),
			switchFlag("force", "f", "go on though most files would be deleted, or the host has switched branch")),
		summary: "give the host's folder and /workspace each other's changes",
		about: `A line is A, M or D and a path that changed on the host, or with --in in the guest.
C is a conflict: both sides changed the same lines, both are left alone, and the exit
code is 1. Ignored files and git's folders stay on their side. The guest's commits are
fetched to harness/NAME/BRANCH.

--undo works for 30 days, also after close. Run it in the folder, or name the sandbox.`,
		examples: "harness sync -n\nharness sync\nharness sync --theirs -- src/main.c\nharness sync --undo"}
}

func syncWorkspace(c *call) error {
	var paths []string
	settles := c.Bool("ours") || c.Bool("theirs")
	if settles && c.hasDashes {
		c.args, paths = c.args[:c.beforeDashes], c.args[c.beforeDashes:]
	}
	switch {
	case len(c.args) > 1:
		return c.misuse("there are too many arguments; paths go with --ours or --theirs, after --")
	case c.Bool("undo") || c.Bool("redo"):
		return undoSync(c)
	case c.Bool("ours") && c.Bool("theirs"):
		return c.misuse("give --ours or --theirs, but not both")
	}
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return err
	}
	if settles && len(c.args) > 0 {
		if _, err := s.Sandbox(c.ctx(), s.sandbox); errors.Is(err, syscall.ENOENT) {
			return c.misuse(fmt.Sprintf("there is no sandbox %q; put -- before a path", s.sandbox))
		}
	}
	progress := c.progress("syncing")
	synced, err := s.Sync(c.ctx(), s.sandbox, wire.Sync{DryRun: c.Bool("dry-run"), In: c.Bool("in"), Ours: c.Bool("ours"), Theirs: c.Bool("theirs"),
		Paths: paths, Force: c.Bool("force"), From: c.place(s, c.arg(0))})
	progress.stop()
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w; the sync may be half done, and another finishes it", err)
	}
	if err != nil {
		return err
	}
	if c.Bool("in") {
		synced.Files, synced.ToGuest = slices.Concat(synced.ToGuest, synced.Files), nil
	}
	return printSynced(c, synced)
}

func undoSync(c *call) error {
	if c.Bool("undo") == c.Bool("redo") || c.Bool("in") || c.Bool("ours") || c.Bool("theirs") {
		return c.misuse("give --undo or --redo, with -n and -f at most")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	request := wire.UndoSync{Folder: c.place(s, c.arg(0)), Redo: c.Bool("redo"), DryRun: c.Bool("dry-run"), Force: c.Bool("force")}
	// After close there is no current sandbox, and the folder is enough.
	if request.Name, err = c.sandbox(c.arg(0)); err != nil && (request.Folder == "" || errors.As(err, new(exitError))) {
		return err
	}
	progress := c.progress("putting files back")
	synced, err := s.UndoSync(c.ctx(), request)
	if progress.stop(); err != nil {
		return err
	}
	return printSynced(c, synced)
}

// place returns the folder that the user stands in, unless they have named a
// sandbox or the daemon is on another machine.
func (c *call) place(s session, named string) string {
	if named != "" || c.String("sandbox") != "" || s.url != "" {
		return ""
	}
	dir, _ := os.Getwd() // one that was deleted is in no workspace
	dir, _ = filepath.EvalSymlinks(dir)
	if !filepath.IsAbs(dir) {
		return ""
	}
	return dir
}

// printNotes tells a person what a script has no use for.
func printNotes(c *call, notes ...string) {
	if c.Bool("quiet") {
		return
	}
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, oneLine(note))
	}
}

func printHeading(c *call, synced wire.Synced) {
	printNotes(c, fmt.Sprintf("sandbox %s, folder %s", synced.Sandbox, synced.Folder))
}

// describeFiles keeps a long list short.
func describeFiles(where string, files []wire.SyncedFile) (lines []string) {
	const shown = 20
	for _, file := range files[:min(len(files), shown)] {
		lines = append(lines, fmt.Sprintf("%s: %s  %s", where, file.Status, file.Path))
	}
	if len(files) > shown {
		lines = append(lines, fmt.Sprintf("%s: %d more", where, len(files)-shown))
	}
	return lines
}

func printSynced(c *call, synced wire.Synced) error {
	printHeading(c, synced)
	err := printList(c, synced.Files, func(f wire.SyncedFile) string { return f.Path },
		table(synced.Files, nil, func(f wire.SyncedFile) []string { return []string{f.Status, f.Path} }))
	printNotes(c, slices.Concat(describeFiles("in the guest", synced.ToGuest), synced.Notes)...)
	switch {
	case err != nil:
		return err
	case synced.Refusal != "":
		return errors.New(synced.Refusal)
	case slices.ContainsFunc(synced.Files, func(f wire.SyncedFile) bool { return f.Status == "C" }):
		return errors.New("files marked C changed on both sides, and are left alone; sync --ours keeps the host's, and sync --theirs the guest's")
	}
	return nil
}

// takeEditsIn comes before an agent's turn, which goes on with the files that the
// guest has if this fails.
func (s session) takeEditsIn(c *call) error {
	progress := c.progress("taking in your edits")
	synced, err := s.Sync(c.ctx(), s.sandbox, wire.Sync{In: true})
	progress.stop()
	switch {
	case errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EPERM): // it has no workspace, or the token may not sync
	case err != nil:
		fmt.Fprintln(os.Stderr, oneLine(fmt.Sprintf("harness: your edits are not taken in, as sync --in failed: %v", err)))
	default:
		printNotes(c, describeFiles("taken in", synced.ToGuest)...)
		for _, line := range describeFiles("harness: not taken in, as the guest changed the same lines", synced.Files) {
			fmt.Fprintln(os.Stderr, oneLine(line))
		}
	}
	return c.ctx().Err()
}
