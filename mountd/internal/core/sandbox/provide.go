package sandbox

import (
	"context"

	"harness/vmm"
)

// A Provider is a machine.Backends that can fetch a back end which the host lacks.
type Provider interface {
	// Provide comes before a new sandbox's back end is chosen. The name may be
	// empty, for the best. If it fails, the choice is among the others.
	Provide(ctx context.Context, name string)
	// FirstAdvice tells a home's user, once, of a back end that would suit better than the chosen one.
	FirstAdvice(chosen vmm.Platform) string
}

func (h *Host) provide(backend string) {
	if provider, ok := h.Backends.(Provider); ok {
		provider.Provide(h.ctx, backend)
	}
}

// Advice is for whoever has just made a sandbox, and named no back end. It is nearly always "".
func (h *Host) Advice(ctx context.Context) string {
	provider, ok := h.Backends.(Provider)
	if !ok {
		return ""
	}
	chosen, err := h.Backends.Backend(ctx, "")
	if err != nil {
		return ""
	}
	return provider.FirstAdvice(chosen.Platform())
}
