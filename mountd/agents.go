package mountd

import (
	"context"
	"path/filepath"
	"slices"

	"harness/mountd/image"
	"harness/mountd/internal/capability"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/feature/agent/catalog"
)

// withAgents makes the daemon's agents, and gives the core its part of them.
func (d *daemon) withAgents(cache image.Cache, config sandbox.Config) sandbox.Config {
	harnesses := catalog.Catalog{Dir: filepath.Join(d.Home.Dir, "harnesses")}
	d.agents = agent.New(agent.Config{Catalog: harnesses, World: d.world, Images: cache, Log: d.Log})
	config.Companion, config.Images = d.agents, agentImages{capability.Images{Cache: cache, Offered: d.capabilities()}, harnesses}
	return config
}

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
