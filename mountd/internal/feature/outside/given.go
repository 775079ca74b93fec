package outside

import (
	"context"

	"harness/mountd/internal/core/sandbox"
)

// A Secret is one that a new sandbox has from the start.
type Secret struct {
	Name  string
	Hosts []string
	Value string
}

// Give sets a sandbox's own secrets.
func (w *World) Give(ctx context.Context, s *sandbox.Sandbox, secrets []Secret) error {
	for _, secret := range secrets {
		if err := w.Secrets(s).Set(ctx, secret.Name, secret.Hosts, []byte(secret.Value)); err != nil {
			return err
		}
	}
	return nil
}

// giveFirst makes a plan set its secrets before the rest of its provisioning.
func (w *World) giveFirst(plan *Plan) {
	if len(plan.Secrets) == 0 {
		return
	}
	secrets, rest := plan.Secrets, plan.Provision
	plan.Provision = func(ctx context.Context, s *sandbox.Sandbox) error {
		if err := w.Give(ctx, s, secrets); err != nil || rest == nil {
			return err
		}
		return rest(ctx, s)
	}
}
