package outside

import (
	"context"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

const maxKey = 1024

// Open returns the running sandbox that has the plan's name and key. It follows
// the plan only if there is none.
func (w *World) Open(ctx context.Context, plan Plan) (*sandbox.Sandbox, error) {
	key := plan.Settings.Key
	if key == "" || len(key) > maxKey {
		return nil, fs.Errorf(syscall.EINVAL, "a key has 1 to %d bytes", maxKey)
	}
	found, err, _ := w.opening.Do(plan.Name, func() (any, error) {
		if s, err := w.host.Get(plan.Name); err == nil {
			return s, nil
		}
		return w.Create(plan)
	})
	if err != nil {
		return nil, err
	}
	s := found.(*sandbox.Sandbox)
	if s.Info().Settings.Key != key {
		return nil, fs.Errorf(syscall.EEXIST, "sandbox %s was not opened with this key; remove it, or give another prefix", s.Name())
	}
	return s, s.Start(ctx)
}

// CloseSandbox keeps what the sandbox is to persist, and ends the rest. If that
// cannot be kept, the sandbox stays.
func (w *World) CloseSandbox(ctx context.Context, s *sandbox.Sandbox) error {
	if err := pushIfOwed(ctx, s); err != nil {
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
		if err := w.SyncAll(ctx, s, dryRun); err != nil {
			return err
		}
	}
	return s.Remove(ctx)
}

// Remove destroys a sandbox, after the push that it owes.
func Remove(ctx context.Context, s *sandbox.Sandbox) error {
	if err := pushIfOwed(ctx, s); err != nil {
		return err
	}
	return s.Remove(ctx)
}
