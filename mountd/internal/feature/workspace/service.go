package workspace

import (
	"context"
	"errors"
	"sync"
	"syscall"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/hostdir"
)

// A Service has the workspaces of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	Host  *sandbox.Host
	Guard hostdir.Guard
	Vault *secret.Vault

	syncing sync.Map // sandbox.Handle → the *sync.Mutex that a sync holds
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "workspace" }

// Inherit implements sandbox.Extension.
func (*Service) Inherit(fork, source sandbox.Handle) error { return copyBaseline(source, fork) }

// Forget implements sandbox.Extension.
func (v *Service) Forget(s sandbox.Handle) error {
	v.syncing.Delete(s)
	return nil
}

// Sync brings the guest's changes to the host's folder or, with dryRun, only
// says what they are. Conflicts are left alone, and are no error.
func (v *Service) Sync(ctx context.Context, s *sandbox.Sandbox, dryRun bool) (Result, error) {
	host := s.Info().Settings.Workspace
	if host == "" {
		return Result{}, fs.Errorf(syscall.EINVAL, "sandbox %s has no workspace; give workspace=DIR when you create one", s.Name())
	}
	syncing, _ := v.syncing.LoadOrStore(s, new(sync.Mutex))
	syncing.(*sync.Mutex).Lock()
	defer syncing.(*sync.Mutex).Unlock()
	baseline, baselineErr := readBaseline(s)
	folder, err := guestWorkspace(ctx, s, false)
	if err := errors.Join(baselineErr, err); err != nil {
		return Result{}, err
	}
	if dryRun {
		return Preview(ctx, host, folder, baseline)
	}
	result, err := Sync(ctx, host, folder, baseline)
	if result.Baseline != nil {
		err = errors.Join(err, atomicfile.Write(baselinePath(s), result.Baseline))
	}
	return result, err
}

// Conflicts returns an error that names a sync's conflicts, or nil if it had none.
func Conflicts(result Result) error {
	if len(result.Conflicts) == 0 {
		return nil
	}
	const named = 10
	return fs.Errorf(syscall.EBUSY, "changed both on the host and in the guest, and left alone (%d in all): %.200q; make the two equal, or put one back",
		len(result.Conflicts), result.Conflicts[:min(named, len(result.Conflicts))])
}
