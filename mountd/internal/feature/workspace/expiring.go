package workspace

import (
	"context"

	"harness/mountd/internal/core/sandbox"
)

// Expiring implements sandbox.Expirer: a ttl owes the same push as any removal.
func (v *Service) Expiring(ctx context.Context, s *sandbox.Sandbox) error {
	return v.pushIfOwed(ctx, s)
}
