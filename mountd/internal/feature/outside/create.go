package outside

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/backend"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
)

// A Plan is all that may be asked of a new sandbox.
type Plan struct {
	sandbox.Order
	Setup   string // a script that runs once, after the workspace is there
	Persist string // what closing keeps: "sandbox", which is the default, or "workspace"
	Secrets []Secret
}

// Privileged names what in a plan touches the policy, secrets, or the host's
// kernel, files or credentials. It returns "" if nothing does.
func (p Plan) Privileged() string {
	switch {
	case backend.SharesKernel(p.Backend):
		return "a container"
	case p.Settings.Net != "":
		return "net"
	case len(p.Secrets) > 0:
		return "a secret"
	case p.Settings.Workspace != "":
		return "workspace"
	case p.Settings.Git != sandbox.Git{}:
		return "git"
	case strings.ContainsAny(p.Shape.Image, "/:") && !sandbox.IsCommit(p.Shape.Image):
		return "an image from a path or a registry"
	}
	return ""
}

// Create makes a running sandbox, or nothing at all.
func (w *World) Create(plan Plan) (*sandbox.Sandbox, error) {
	settings := &plan.Settings
	settings.Disposable = plan.Persist == "workspace"
	if err := cmp.Or(plan.check(), w.checkGit(settings.Git, plan.Secrets)); err != nil {
		return nil, err
	}
	if settings.Workspace != "" {
		var err error
		if settings.Workspace, err = w.hostFolder(settings.Workspace); err != nil {
			return nil, err
		}
	}
	if settings.Workspace != "" || settings.Git.URL != "" {
		plan.Shape.WorkDir = workspaceDir
	}
	if plan.Shape.WorkDir != "" || plan.Setup != "" {
		plan.Provision = plan.provision
	}
	w.giveFirst(&plan)
	return w.host.Create(plan.Order)
}

func (p Plan) check() error {
	dir := p.Settings.Workspace
	if p.Settings.Net != "" {
		if _, err := egress.ParsePolicy(p.Settings.Net); err != nil {
			return err
		}
	}
	switch {
	case p.Persist != "" && p.Persist != "sandbox" && p.Persist != "workspace":
		return fs.Errorf(syscall.EINVAL, "persist is %.40q, and must be sandbox or workspace", p.Persist)
	case dir == "" && p.Settings.Disposable:
		return fs.Errorf(syscall.EINVAL, "persist=workspace needs a workspace; give one")
	case dir == "":
		return nil
	case p.Settings.Git.URL != "":
		return fs.Errorf(syscall.EINVAL, "workspace and git would both fill %s; give one", workspaceDir)
	case !filepath.IsAbs(dir):
		return fs.Errorf(syscall.EINVAL, "the workspace %.200q is relative, and the daemon does not know to what; give an absolute path", dir)
	}
	return nil
}

func (p Plan) provision(ctx context.Context, s *sandbox.Sandbox) (err error) {
	switch {
	case p.Settings.Workspace != "":
		err = copyWorkspace(ctx, s, p.Settings.Workspace)
	case p.Settings.Git.URL != "":
		err = clone(ctx, s, p.Settings.Git)
	}
	if err != nil || p.Setup == "" {
		return err
	}
	return runScript(ctx, s, "setup", "", p.Setup)
}

// runScript runs a job to its end. If that fails, the error has the end of its output.
func runScript(ctx context.Context, s *sandbox.Sandbox, what, dir, script string, env ...string) error {
	j, err := s.Run(map[job.Input][]byte{job.Cmd: []byte(script), job.Dir: []byte(dir)}, job.Options{Exec: true, Env: env}, nil)
	if err != nil {
		return err
	}
	status, err := j.Wait(ctx)
	if err != nil || status.ExitCode() == 0 {
		return err
	}
	output, end := j.Stdout.Open(), make([]byte, 1000)
	n, _ := output.Read(end, max(0, output.Size()-int64(len(end))))
	return fs.Errorf(syscall.ENOEXEC, "%s failed (%s), and said %q", what, status, strings.TrimSpace(string(end[:n])))
}
