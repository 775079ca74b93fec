package tree

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
)

func (t *tree) sandboxDir(s *sandbox.Sandbox) node {
	created := s.Info().Created
	children := func() []child {
		return t.withDesktop(s, []child{
			t.readme(sandboxReadme),
			{"agents", t.agentsDir(s)},
			{"branches", branchesDir(s, "")},
			{"changes", t.uncommittedFile(s)},
			{"commits", t.commitsDir(s)},
			{"console", instantFile(s.Console)},
			{"ctl", ctlFile{t.sandboxCtl(s), &s.Backlog, t.describer(ops.Describe{On: ops.At(s)})}},
			{"diff", diffFile{t: t, s: s}},
			{"err", errFile(&s.Backlog, s.Refusal)},
			{"events", trailFile{t: t, name: s.ID()}},
			{"exec", execFile{t: t, s: s}},
			{"fs", liveRoot{t: t, s: s, Tree: s.LiveRoot(), attr: newAttr(syscall.S_IFDIR|0o755, 4096, created, fs.Live)}},
			{"head", headLink(s)},
			{"jobs", t.jobsDir(s)},
			{"log", logFile(s)},
			{"netlog", t.netlogFile(s)},
			{"prunable", t.prunableFile(s)},
			{"pty", ptyFile{t: t, s: s}},
			{"reflog", t.reflogFile(s)},
			{"results", resultsFile(s)},
			{"run", fixedFile{text: t.runScript(s), perm: 0o555, modified: created, caching: fs.Live}},
			{"screen", screenFile(s)},
			{"secrets", t.secretsDir(ops.At(s), s)},
			{"stats", t.statsFile(s)},
			{"status", instantFile(func() string { return asLine(string(s.Info().Status)) })},
			{"synced", t.syncedFile(s)},
		})
	}
	find := func(name string) node {
		if name == "exec" { // every command looks it up twice
			return execFile{t: t, s: s}
		}
		return folder{children: children}.child(name)
	}
	name := s.Name()
	stillNamed := func() bool { return s.Listed() && s.Name() == name }
	return watchedFolder{controlDir{folder{modified: created, children: children, find: find, steadiness: stillNamed}, t.temporary, s.ID()}, t}
}

// runScript names the sandbox by its ID, as a script cannot tell where it is.
func (t *tree) runScript(s *sandbox.Sandbox) string {
	command := shellquote.Join(slices.Concat(t.runner, []string{s.ID(), "--"})...)
	return "#!/bin/sh\nexec " + command + " \"$@\"\n"
}

func (t *tree) syncedFile(s *sandbox.Sandbox) node {
	return settledFile(s.Backlog.Wait, func() (string, error) {
		synced, err := ops.Ask(context.Background(), t.do, ops.LastSync{On: ops.At(s)})
		return ctl.SyncText(synced), err
	})
}

func logFile(s *sandbox.Sandbox) node {
	return settledFile(s.AwaitCreation, func() (string, error) {
		commits, err := s.Log(s.Info().Head)
		var text strings.Builder
		for _, commit := range commits {
			text.WriteString(ctl.LogLine(commit))
		}
		return text.String(), err
	})
}

// A liveRoot is the guest's root folder. Its own attributes are made up, since
// listing the sandbox's folder must not wake the guest.
type liveRoot struct {
	isFolder
	ninep.Tree
	attr fs.Attr
	t    *tree
	s    *sandbox.Sandbox
}

func (r liveRoot) List(ctx context.Context) ([]fs.Entry, error) {
	if err := r.t.checkNotDeleting(ctx, r.s); err != nil {
		return nil, err
	}
	return r.Tree.List(ctx)
}

func (r liveRoot) Stat(context.Context) (fs.Attr, error) {
	r.attr.Jail = true
	return r.attr, nil
}
