package sandbox

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// Limits bound what a daemon takes on. Zero means the default.
type Limits struct {
	Sandboxes int
	// Memory is the total of the guests that are running. They use only what
	// they touch, and forks share that, so by default it exceeds the host's.
	Memory int64
}

func (l Limits) withDefaults() Limits {
	return Limits{Sandboxes: cmp.Or(l.Sandboxes, 256), Memory: cmp.Or(l.Memory, max(64<<30, 4*hostMemory()))}
}

func hostMemory() int64 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // fails only for a bad pointer
	return int64(host.Totalram) * int64(host.Unit) / sizeStep * sizeStep
}

// admit refuses to run s with that much memory if the others leave too little.
func (h *Host) admit(s *Sandbox, memory int64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.checkMemory(s, memory)
}

// checkMemory is called with h.mu held.
func (h *Host) checkMemory(s *Sandbox, memory int64) error {
	var taken int64
	for _, other := range h.sandboxes {
		if info := other.Info(); other != s && (info.State == Running || info.Status == Starting) {
			taken += info.Shape.Memory
		}
	}
	if taken+memory > h.Limits.Memory {
		return fs.Errorf(syscall.EDQUOT, "%s needs %s of memory, and running sandboxes have %s of the %s allowed; pause or remove some, or raise limits.memory in config.toml",
			s.name, FormatSize(memory), FormatSize(taken), FormatSize(h.Limits.Memory))
	}
	return nil
}
