package ctl

import (
	"fmt"
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/patch"
	"harness/mountd/wire"
)

func syncVerbs() []verb {
	return []verb{
		{usage: "sync [-n] [-f] [--in] [--ours|--theirs [PATH…]], or sync --undo|--redo [-n] [-f]",
			about: "exchange changes with the workspace's folder on the host; synced says what it did",
			most:  -1, request: syncWorkspace,
			flags: []string{"-n", "--dry-run", "-f", "--force", "--in", "--ours", "--theirs", "--undo", "--redo", "--"}},
		{usage: "close [-f]",
			about: "save the workspace's work, and end the sandbox as its key persist says",
			flags: []string{"-f", "--force"}, request: func(c call) (ops.Request, error) {
				return ops.Close{On: c.on, Close: wire.Close{Force: c.has("-f", "--force")}}, nil
			}},
	}
}

// rootSyncVerb serves when the sandbox, and so its ctl, is gone.
func rootSyncVerb() verb {
	return verb{usage: "sync --undo|--redo [-n] [-f] NAME|FOLDER",
		about: "undo or redo a sync, even if its sandbox is gone",
		flags: []string{"-n", "--dry-run", "-f", "--force", "--undo", "--redo"}, least: 1, most: 1,
		request: func(c call) (ops.Request, error) {
			if strings.HasPrefix(c.words[0], "/") {
				return undoSync(c, wire.UndoSync{Folder: c.words[0]})
			}
			return undoSync(c, wire.UndoSync{Name: named(c.words[0]).Sandbox})
		}}
}

func syncWorkspace(c call) (ops.Request, error) {
	if len(c.words) > 0 && !c.has("--ours", "--theirs") {
		return nil, c.misuse("there are too many arguments")
	}
	if c.has("--undo", "--redo") {
		return undoSync(c, wire.UndoSync{Name: c.on.Sandbox})
	}
	return ops.Sync{On: c.on, Strict: true, Sync: wire.Sync{DryRun: c.has("-n", "--dry-run"), Force: c.has("-f", "--force"),
		In: c.has("--in"), Ours: c.has("--ours"), Theirs: c.has("--theirs"), Paths: c.words}}, nil
}

func undoSync(c call, body wire.UndoSync) (ops.Request, error) {
	if c.has("--undo") == c.has("--redo") || c.has("--in", "--ours", "--theirs") {
		return nil, c.misuse("give --undo or --redo, with -n and -f at most")
	}
	body.Redo, body.DryRun, body.Force = c.has("--redo"), c.has("-n", "--dry-run"), c.has("-f", "--force")
	return ops.UndoSync{UndoSync: body, Strict: true}, nil
}

// SyncText is the content of a sandbox's file synced.
func SyncText(synced wire.Synced) string {
	var text strings.Builder
	for _, file := range synced.Files {
		fmt.Fprintf(&text, "host %s %s\n", file.Status, patch.Quote(file.Path))
	}
	for _, file := range synced.ToGuest {
		fmt.Fprintf(&text, "guest %s %s\n", file.Status, patch.Quote(file.Path))
	}
	for _, note := range synced.Notes {
		fmt.Fprintf(&text, "note %s\n", OneLine(note))
	}
	return text.String()
}
