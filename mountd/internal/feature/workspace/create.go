package workspace

import (
	"cmp"
	"context"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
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
		if settings.Workspace, err = v.Guard.Resolve(settings.Workspace); err != nil {
			return err
		}
	}
	if settings.Workspace != "" || settings.Git.URL != "" {
		order.Shape.WorkDir = workspaceDir
	}
	if order.Shape.WorkDir != "" || plan.Setup != "" {
		order.Provision = func(ctx context.Context, s *sandbox.Sandbox) error { return plan.provision(ctx, s, *settings) }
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

func (p Plan) provision(ctx context.Context, s *sandbox.Sandbox, settings sandbox.Settings) (err error) {
	switch {
	case settings.Workspace != "":
		err = copyWorkspace(ctx, s, settings.Workspace)
	case settings.Git.URL != "":
		err = clone(ctx, s, settings.Git)
	}
	if err != nil || p.Setup == "" {
		return err
	}
	return runScript(ctx, s, "setup", "", p.Setup)
}
