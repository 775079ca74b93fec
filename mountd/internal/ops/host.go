package ops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func hostRows() []Operation {
	return []Operation{
		row(DescribeHost{}, Monitoring),
		row(Capabilities{}, Reading),
		row(GC{}, Administering),
		row(Space{}, Administering),
		row(Check{}, Administering),
		row(Images{}, Administering),
		row(RemoveImage{}, Administering),
	}
}

// DescribeHost returns the lines of the root's ctl that the caller may know.
type DescribeHost struct{ Global }

func (DescribeHost) run(c *call) ([]Line, error) {
	stats := c.host.Store.Stats()
	lines := []Line{{"version", c.host.Version}, {"backend", c.host.DefaultBackend()}, {"sandboxes", fmt.Sprint(len(c.host.List()))},
		{"chunks", fmt.Sprint(stats.Chunks)}, {"stored", fmt.Sprint(stats.Stored)}}
	remotes := c.features.Remotes.List()
	if len(remotes) == 0 || !c.caller.unlimited() {
		return lines, nil
	}
	var sent, fetched int64
	var downloads []Line
	for _, info := range remotes {
		sent, fetched = sent+info.Sent, fetched+info.Fetched
		lines = append(lines, Line{"remote", info.Name + " " + shellquote.Join(info.URL)})
		if info.Download != "" {
			downloads = append(downloads, Line{"download", strings.TrimSpace(fmt.Sprint(info.Name, " ", info.Download, " ", info.Problem))})
		}
	}
	return slices.Concat(lines, downloads, []Line{{"sent", fmt.Sprint(sent)}, {"fetched", fmt.Sprint(fetched)}}), nil
}

// NoBackend is the default back end of a host that can run no sandbox.
const NoBackend = "none"

// Capabilities lists what works on this host, and the harnesses among that.
type Capabilities struct{ Global }

func (Capabilities) run(c *call) (wire.Capabilities, error) {
	list := wire.Capabilities{Capabilities: []wire.Capability{}, Harnesses: []wire.Harness{}}
	if c.host.DefaultBackend() == NoBackend {
		return list, nil
	}
	harnesses := c.features.Agents.Catalog
	lacking := harnesses.Lacking()
	list.Capabilities = slices.DeleteFunc(describeAll(c.host.Images.Capabilities(), func(c sandbox.Capability) wire.Capability {
		return wire.Capability{ID: c.ID, Label: c.Label, Description: c.Description}
	}), func(c wire.Capability) bool { return slices.Contains(lacking, c.ID) })
	for _, h := range harnesses.All() {
		if slices.ContainsFunc(list.Capabilities, func(c wire.Capability) bool { return c.ID == h.ID }) {
			list.Harnesses = append(list.Harnesses, wire.Harness{ID: h.ID, Label: h.Label, MCP: h.MCP, Skills: h.Skills, Subagents: h.Subagents})
		}
	}
	return list, nil
}

// GC deletes for good all that was removed or dropped, and gives back the space of what nothing needs.
type GC struct{ Global }

func (GC) run(c *call) (wire.Collected, error) {
	if err := c.features.Builds.Prune(); err != nil {
		return wire.Collected{}, err
	}
	purged, err := c.host.GC()
	return wire.Collected{OK: err == nil, Sandboxes: describeAll(purged.Sandboxes, describeRemoved), Commits: purged.Commits, Freed: purged.Freed}, err
}

// Space accounts for the disk space that the home and the cache of images take.
type Space struct{ Global }

func (Space) run(c *call) (space wire.Space, err error) {
	cache, err := c.features.Images.Dir()
	if err != nil {
		return space, err
	}
	c.host.SettleRemovals(c.ctx)
	parts, err := c.host.Space(c.ctx, cache)
	if err != nil {
		return space, err
	}
	for _, part := range append(parts, sandbox.Part{Kind: "images", Bytes: sandbox.Allocated(cache)}) {
		space.Parts, space.Total = append(space.Parts, wire.Portion(part)), space.Total+part.Bytes
	}
	space.Free, _, err = c.host.Free()
	return space, err
}

// Check verifies every commit and chunk.
type Check struct{ Global }

func (Check) run(c *call) (wire.Done, error) { return done(c.host.Check()) }

// Images lists the built ones, and then those in the cache.
type Images struct{ Global }

func (Images) run(c *call) ([]wire.Image, error) {
	images, err := c.features.Images.List()
	return append(describeAll(c.host.ListBuilt(), describeBuilt), describeAll(images, func(i image.Listing) wire.Image { return wire.Image(i) })...), err
}

// RemoveImage forgets a built image, or else takes one out of the cache. Sandboxes keep their disks.
type RemoveImage struct {
	Global
	Name string `json:"name"`
}

func (r RemoveImage) run(c *call) (wire.Done, error) {
	if _, isBuilt := c.host.FindBuilt(r.Name); isBuilt {
		return done(c.features.Builds.Remove(r.Name))
	}
	return done(c.features.Images.Remove(c.ctx, r.Name))
}
