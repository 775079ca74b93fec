package outside

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace"
)

const (
	workspaceName = "workspace"
	workspaceDir  = "/" + workspaceName
)

func baselinePath(s sandbox.Handle) string { return filepath.Join(s.Dir(), "baseline") }

func readBaseline(s sandbox.Handle) (workspace.Baseline, error) {
	baseline, err := os.ReadFile(baselinePath(s))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return baseline, err
}

func copyBaseline(from, to sandbox.Handle) error {
	if from.Info().Settings.Workspace == "" {
		return nil
	}
	baseline, err := readBaseline(from)
	if baseline == nil {
		return err
	}
	return atomicfile.Write(baselinePath(to), baseline)
}

// guestWorkspace returns /workspace. With create, it is made if it is missing.
func guestWorkspace(ctx context.Context, s *sandbox.Sandbox, create bool) (fs.Dir, error) {
	root, err := s.SameDisk(ctx)
	if err != nil {
		return nil, err
	}
	if create {
		if _, err := root.Make(ctx, workspaceName, fs.Spec{Mode: syscall.S_IFDIR | 0o755}); err != nil && !errors.Is(err, syscall.EEXIST) {
			return nil, fmt.Errorf("making %s: %w", workspaceDir, err)
		}
	}
	node, attr, err := root.Lookup(ctx, workspaceName)
	if err != nil {
		return nil, fmt.Errorf("the guest's %s: %w", workspaceDir, err)
	}
	folder, ok := node.(fs.Dir)
	if !ok || attr.Type() != syscall.S_IFDIR {
		return nil, fs.Errorf(syscall.ENOTDIR, "the guest's %s is not a folder; make it one", workspaceDir)
	}
	return folder, nil
}

func copyWorkspace(ctx context.Context, s *sandbox.Sandbox, from string) error {
	folder, err := guestWorkspace(ctx, s, true)
	if err != nil {
		return err
	}
	baseline, err := workspace.Copy(ctx, from, folder)
	if err != nil {
		return fmt.Errorf("copying the workspace: %w", err)
	}
	return atomicfile.Write(baselinePath(s), baseline)
}

// Sync brings the guest's changes to the host's folder or, with dryRun, only
// says what they are. Conflicts are left alone, and are no error.
func (w *World) Sync(ctx context.Context, s *sandbox.Sandbox, dryRun bool) (workspace.Result, error) {
	host := s.Info().Settings.Workspace
	if host == "" {
		return workspace.Result{}, fs.Errorf(syscall.EINVAL, "sandbox %s has no workspace; give workspace=DIR when you create one", s.Name())
	}
	t := w.tiesOf(s)
	t.syncing.Lock()
	defer t.syncing.Unlock()
	baseline, baselineErr := readBaseline(s)
	folder, err := guestWorkspace(ctx, s, false)
	if err := errors.Join(baselineErr, err); err != nil {
		return workspace.Result{}, err
	}
	if dryRun {
		return workspace.Preview(ctx, host, folder, baseline)
	}
	result, err := workspace.Sync(ctx, host, folder, baseline)
	if result.Baseline != nil {
		err = errors.Join(err, atomicfile.Write(baselinePath(s), result.Baseline))
	}
	return result, err
}

// SyncAll is Sync for a caller to whom a conflict is a failure.
func (w *World) SyncAll(ctx context.Context, s *sandbox.Sandbox, dryRun bool) error {
	result, err := w.Sync(ctx, s, dryRun)
	if err != nil || len(result.Conflicts) == 0 {
		return err
	}
	const named = 10
	return fs.Errorf(syscall.EBUSY, "changed both on the host and in the guest, and left alone (%d in all): %.200q; make the two equal, or put one back",
		len(result.Conflicts), result.Conflicts[:min(named, len(result.Conflicts))])
}
