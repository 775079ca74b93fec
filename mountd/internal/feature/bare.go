package feature

import (
	"context"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

// unlessBare keeps an extension out of the guests that a build's steps run in.
type unlessBare struct{ sandbox.Extension }

func (e unlessBare) Connect(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	if !s.Info().Settings.Bare {
		e.Extension.Connect(ctx, s, client)
	}
}

func (e unlessBare) JobEnv(ctx context.Context, s sandbox.Handle, client *guest.Client) ([]string, error) {
	if s.Info().Settings.Bare {
		return nil, nil
	}
	return e.Extension.JobEnv(ctx, s, client)
}
