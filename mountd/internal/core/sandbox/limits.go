package sandbox

import (
	"cmp"
	"runtime"

	"harness/mountd/internal/core/machine"
)

// Limits bound what a daemon takes on. Zero means the default.
type Limits struct {
	Sandboxes int
	// Memory is the total of the guests that are running. They use only what
	// they touch, and forks share that, so by default it exceeds the host's.
	Memory int64
	// Starts is how many machines of new sandboxes start at once; see startQueue.
	Starts int
}

func (l Limits) withDefaults() Limits {
	return Limits{Sandboxes: cmp.Or(l.Sandboxes, 256), Memory: cmp.Or(l.Memory, max(64<<30, 4*machine.HostMemory())),
		Starts: cmp.Or(l.Starts, max(8, 2*runtime.NumCPU()))}
}
