package mountd

import (
	"context"
	"slices"

	"harness/mountd/internal/capability"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/catalog"
)

// agentImages also offers the harnesses, as their files are at that moment.
type agentImages struct {
	capability.Images
	harnesses catalog.Catalog
}

func (i agentImages) now() capability.Images {
	i.Offered = slices.Concat(i.Offered, i.harnesses.Capabilities())
	return i.Images
}

func (i agentImages) Capabilities() []sandbox.Capability { return i.now().Capabilities() }

func (i agentImages) Image(ctx context.Context, name string, capabilities []string) (sandbox.Image, error) {
	if len(capabilities) == 0 {
		return i.Images.Image(ctx, name, nil)
	}
	return i.now().Image(ctx, name, capabilities)
}
