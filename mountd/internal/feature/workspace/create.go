package workspace

import (
	"cmp"
	"context"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ignore"
)

// A Plan is what a new sandbox is asked to hold, beyond what its settings keep.
type Plan struct {
	Setup   string   // a script that runs once, after the workspace is there
	Persist string   // what closing keeps: "sandbox", which is the default, or "workspace"
	Secrets []string // the names of those that it will have of its own from the start
}

// Plan checks an order, and has it fill /workspace and run the setup script.
func (v *Service) Plan(order *sandbox.Order, plan Plan) (err error) {
	settings := &order.Settings
	settings.Disposable = plan.Persist == "workspace"
	if err := cmp.Or(plan.check(*settings), v.checkGit(settings.Git, plan.Secrets)); err != nil {
		return err
	}
	if settings.Workspace != "" {
		if settings.Workspace, err = v.guard.Resolve(settings.Workspace); err != nil {
			return err
		}
	}
	if settings.Workspace != "" || settings.Git.URL != "" {
		order.Shape.WorkDir = workspaceDir
	}
	if order.Shape.WorkDir != "" || plan.Setup != "" {
		order.Provision = func(ctx context.Context, s *sandbox.Sandbox) error { return v.provision(ctx, s, plan.Setup) }
	}
	return nil
}

func (p Plan) check(settings sandbox.Settings) error {
	switch dir := settings.Workspace; {
	case p.Persist != "" && p.Persist != "sandbox" && p.Persist != "workspace":
		return fs.Errorf(syscall.EINVAL, "persist is %.40q, and must be sandbox or workspace", p.Persist)
	case dir == "" && settings.Disposable:
		return fs.Errorf(syscall.EINVAL, "persist=workspace needs a workspace; give one")
	case dir == "":
		return nil
	case settings.Git.URL != "":
		return fs.Errorf(syscall.EINVAL, "workspace and git would both fill %s; give one", workspaceDir)
	case !filepath.IsAbs(dir):
		return fs.Errorf(syscall.EINVAL, "the workspace %.200q is relative, and the daemon does not know to what; give an absolute path", dir)
	}
	return nil
}

// CheckInclude refuses patterns that cannot be read, or that have no workspace.
func CheckInclude(settings sandbox.Settings) error {
	if settings.Workspace == "" {
		return fs.Errorf(syscall.EINVAL, "it needs a workspace; give one when you create the sandbox")
	}
	_, err := ignore.ParsePatterns(settings.Include)
	return err
}

// HandOver is the sandbox's, for its workspace if it has one.
func HandOver(ctx context.Context, s *sandbox.Sandbox, thorough bool) error {
	if settings := s.Info().Settings; settings.Workspace == "" && settings.Git.URL == "" {
		return nil
	}
	return s.HandOver(ctx, workspaceDir, thorough)
}

func (v *Service) provision(ctx context.Context, s *sandbox.Sandbox, setup string) (err error) {
	if s.Info().Shape.User != "" {
		if err := HandOver(ctx, s, true); err != nil {
			return err
		}
	}
	switch settings := s.Info().Settings; {
	case settings.Workspace != "":
		err = v.inSession(ctx, s, func(c *session) error { return c.copy(ctx) })
	case settings.Git.URL != "":
		err = v.clone(ctx, s)
	}
	if err != nil || setup == "" {
		return err
	}
	return runScript(ctx, s, "setup", "", setup)
}
