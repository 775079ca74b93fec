package workspace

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
)

const (
	workspaceName = "workspace"
	workspaceDir  = "/" + workspaceName
)

func baselinePath(s sandbox.Handle) string { return filepath.Join(s.Dir(), "baseline") }

func readBaseline(s sandbox.Handle) (Baseline, error) {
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
	baseline, err := Copy(ctx, from, folder)
	if err != nil {
		return fmt.Errorf("copying the workspace: %w", err)
	}
	return atomicfile.Write(baselinePath(s), baseline)
}
