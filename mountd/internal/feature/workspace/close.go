package workspace

import (
	"cmp"
	"context"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// Close keeps what the sandbox is to persist, and ends the rest. If that
// cannot be kept, the sandbox stays.
func (v *Service) Close(ctx context.Context, s *sandbox.Sandbox) error {
	if err := v.pushIfOwed(ctx, s); err != nil {
		return err
	}
	if !s.Info().Settings.Disposable {
		return s.Stop(ctx)
	}
	if err := s.Start(ctx); err != nil {
		return err
	}
	// The dry run comes first, so that a refusal leaves the host as it was.
	for _, dryRun := range []bool{true, false} {
		result, err := v.Sync(ctx, s, dryRun)
		if err := cmp.Or(err, Conflicts(result)); err != nil {
			return err
		}
	}
	return s.Remove(ctx)
}

// Remove destroys a sandbox, after the push that it owes.
func (v *Service) Remove(ctx context.Context, s *sandbox.Sandbox) error {
	if err := v.pushIfOwed(ctx, s); err != nil {
		return err
	}
	return s.Remove(ctx)
}

// CheckNothingOwed refuses a removal that cannot wait, as rmdir's cannot, if there is work to do first.
func (*Service) CheckNothingOwed(s *sandbox.Sandbox) error {
	if s.Info().Settings.Git.PushOnExit {
		return fs.Errorf(syscall.EBUSY, "%s has to push first, and rmdir cannot wait; write rm %[1]s to ctl", s.Name())
	}
	return nil
}
