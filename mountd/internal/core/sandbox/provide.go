package sandbox

import "context"

// A Provider is a machine.Backends that can fetch a back end which the host lacks.
type Provider interface {
	// Provide comes before a new sandbox's back end is chosen. The name may be
	// empty, for the best. If it fails, the choice is among the others.
	Provide(ctx context.Context, name string)
}

func (h *Host) provide(backend string) {
	if provider, ok := h.Backends.(Provider); ok {
		provider.Provide(h.ctx, backend)
	}
}
