package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/core/sandbox"
)

const (
	workspaceName = "workspace"
	workspaceDir  = "/" + workspaceName

	// gitTime is how long the guest's git may take over a task of the daemon's.
	gitTime = 10 * time.Minute
)

// A guest is a running sandbox as packages mirror and repo see it. After a
// checkout, it fails with ESTALE.
type guest struct {
	host       *sandbox.Host
	s          *sandbox.Sandbox
	root       ninep.Tree
	generation uint64
}

func (v *Service) reach(ctx context.Context, s *sandbox.Sandbox) (guest, error) {
	root, err := s.SameDisk(ctx)
	return guest{v.host, s, root, s.Info().Generation}, err
}

func workspaceIn(ctx context.Context, root fs.Dir) (fs.Dir, error) {
	node, attr, err := root.Lookup(ctx, workspaceName)
	if errors.Is(err, syscall.ENOENT) {
		return nil, fs.Errorf(syscall.ENOENT, "the guest has no %s any more, and the host's folder is left alone; check out an earlier commit", workspaceDir)
	}
	if err != nil {
		return nil, fmt.Errorf("the guest's %s: %w", workspaceDir, err)
	}
	folder, ok := node.(fs.Dir)
	if !ok || attr.Type() != syscall.S_IFDIR {
		return nil, fs.Errorf(syscall.ENOTDIR, "the guest's %s is not a folder; make it one", workspaceDir)
	}
	return folder, nil
}

func (g guest) Live(ctx context.Context) (fs.Dir, error) { return workspaceIn(ctx, g.root) }

func (g guest) Commit(ctx context.Context) error {
	_, err := g.s.Commit(ctx, sandbox.CommitOptions{Message: "before sync"})
	return err
}

func (g guest) Root(context.Context) (fs.Dir, error) { return g.root, nil }

// Run runs as the sandbox's user. It shows in no list of jobs, and has none of the sandbox's variables.
func (g guest) Run(ctx context.Context, what, script string, env ...string) error {
	if err := g.s.RunUnlistedAs(ctx, "", slices.Concat([]string{"env"}, env, []string{"/bin/sh", "-c", script}), gitTime); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// An online guest runs its scripts as jobs, with the sandbox's proxy and secrets.
type online struct{ guest }

func (o online) Run(ctx context.Context, what, script string, env ...string) error {
	return runScript(ctx, o.s, what, "/", script, env...)
}
