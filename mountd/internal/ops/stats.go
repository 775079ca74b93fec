package ops

import (
	"math"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func statsRows() []Operation { return []Operation{row(Stats{}, Inspecting), row(Top{}, Inspecting)} }

// Stats measures a sandbox, and does not wake it.
type Stats struct{ On }

func (Stats) run(c *call) (wire.Stats, error) { return c.measure(c.sandbox), nil }

// Top is Stats for all that Sandboxes lists.
type Top struct {
	Global
	Labels []string `json:"label,omitempty"`
}

func (r Top) run(c *call) ([]wire.Stats, error) {
	all, err := c.labelled(r.Labels)
	return describeAll(all, c.measure), err
}

func (c *call) measure(s *sandbox.Sandbox) wire.Stats {
	info, at, stats := s.Info(), time.Now().UTC(), s.Stats(c.ctx)
	return wire.Stats{ID: s.ID(), Name: s.Name(), State: string(info.State), Time: at,
		CPUs: info.Shape.CPUs, CPUSeconds: float64(stats.CPU.Milliseconds()) / 1000, CPUPercent: math.Round(stats.Load*1000) / 10,
		Memory: info.Shape.Memory, MemoryUsed: stats.Memory, MemoryShared: stats.Shared,
		Disk: info.Shape.Disk, DiskUsed: stats.DiskUsed, DiskWritten: stats.DiskWritten, Received: stats.Received, Sent: stats.Sent}
}
