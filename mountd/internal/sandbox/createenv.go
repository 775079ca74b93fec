package sandbox

import (
	"context"
	"slices"

	"harness/cas"
)

// CreateWithEnv is Create for a machine whose commands get more variables than
// the image gives them. Its commits and forks have them too.
func (h *Host) CreateWithEnv(name string, shape Shape, backend string, env []string) (*Sandbox, error) {
	s, first, err := h.prepare(name, shape, backend)
	if err != nil {
		return nil, err
	}
	return s, s.make("create", first, func(_ context.Context, c *change) (*Commit, error) {
		snap, err := h.template(s.record.Shape, s.record.Backend, c.pin)
		if err != nil {
			return nil, err
		}
		snap.Shape.Env = slices.Concat(snap.Shape.Env, env)
		return c.add(cas.Hash{}, "create "+s.name, snap)
	}, true)
}
