package tree

import (
	"fmt"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func (t *tree) statsFile(s *sandbox.Sandbox) node {
	return resultFile(t, ops.Stats{On: ops.At(s)}, statsLines, func(line string) string { return line })
}

func statsLines(s wire.Stats) []string {
	line := func(key string, value int64) string { return fmt.Sprint(key, " ", value) }
	return []string{"state " + s.State,
		line("cpus", int64(s.CPUs)), fmt.Sprintf("cpu_seconds %.3f", s.CPUSeconds), fmt.Sprintf("cpu_percent %.1f", s.CPUPercent),
		line("memory", s.Memory), line("memory_used", s.MemoryUsed), line("memory_shared", s.MemoryShared),
		line("disk", s.Disk), line("disk_used", s.DiskUsed), line("disk_written", s.DiskWritten),
		line("received", s.Received), line("sent", s.Sent)}
}
