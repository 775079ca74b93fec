package ops

import (
	"fmt"
	"slices"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace"
	"harness/mountd/wire"
)

func workspaceKeys() []key {
	return []key{
		{name: "workspace", use: atCreate, kind: wire.FolderKey, help: "copy the folder `DIR` to /workspace",
			apply: text(func(d *draft) *string { return &d.Settings.Workspace }),
			show:  ifSet(func(s *shown) string { return s.Settings.Workspace })},
		{name: "include", use: atCreate | bySet, kind: wire.RepeatedKey, help: "copy and sync the ignored paths like `PATTERN` too; may be repeated",
			apply: applyInclude, show: func(s *shown) []string { return s.Settings.Include }},
		{name: "setup", use: atCreate, open: atCreate, help: "run the sh `SCRIPT` once, before the first commit",
			apply: text(func(d *draft) *string { return &d.workspace.Setup })},
		{name: "persist", use: atCreate, open: atCreate, help: "`WHAT` harness close keeps: sandbox or workspace", usual: "sandbox",
			apply:   text(func(d *draft) *string { return &d.workspace.Persist }),
			forFork: func(s *sandbox.Settings) { s.Disposable = false },
			show:    ifSet(func(s *shown) string { return when(s.Settings.Disposable, "workspace") })},
		{name: "git", use: atCreate, help: "clone `URL` to /workspace",
			apply: text(func(d *draft) *string { return &d.Settings.Git.URL }),
			show:  ifSet(func(s *shown) string { return s.Settings.Git.URL })},
		{name: "branch", use: atCreate, help: "work on the git branch `NAME`, made if it is missing",
			apply: text(func(d *draft) *string { return &d.Settings.Git.Branch }),
			value: ifSet(func(s *shown) string { return s.Settings.Git.Branch })},
		{name: "base", use: atCreate, help: "start a missing git branch from `NAME`",
			apply: text(func(d *draft) *string { return &d.Settings.Git.Base }),
			value: ifSet(func(s *shown) string { return s.Settings.Git.Base })},
		{name: "depth", use: atCreate, kind: wire.NumberKey, help: "clone only `N` commits", usual: "all",
			apply: parsed(ParseCount, func(d *draft) *int { return &d.Settings.Git.Depth }),
			value: ifSet(func(s *shown) string { return when(s.Settings.Git.Depth != 0, fmt.Sprint(s.Settings.Git.Depth)) })},
		{name: "token", use: atCreate, flag: "git-token", help: "give git the secret `NAME`, which all sandboxes have",
			apply: text(func(d *draft) *string { return &d.Settings.Git.Secret }),
			value: ifSet(func(s *shown) string { return s.Settings.Git.Secret })},
		{name: "push", use: atCreate | bySet, kind: wire.SwitchKey, help: "commit and push its git clone when it is closed or removed",
			apply:   applyPush,
			forFork: func(s *sandbox.Settings) { s.Git.PushOnExit = false },
			show:    ifSet(func(s *shown) string { return when(s.Settings.Git.PushOnExit, "on") })},
	}
}

func applyInclude(d *draft, pattern string) error {
	if !slices.Contains(d.Settings.Include, pattern) {
		d.Settings.Include = append(slices.Clip(d.Settings.Include), pattern)
	}
	return workspace.CheckInclude(d.Settings)
}

func applyPush(d *draft, value string) (err error) {
	if d.existing != nil && d.Settings.Git.URL == "" {
		return workspace.ErrNoGit(d.existing)
	}
	d.Settings.Git.PushOnExit, err = parseSwitch(value)
	return err
}
