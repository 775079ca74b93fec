package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"harness/vmm/internal/launch"
)

// Usage implements vmm.Meter, for all the processes in its cgroups. Its memory leaves
// out the cached files that the kernel would drop first.
func (p *Process) Usage() (launch.Usage, error) {
	c := p.cgroups
	dir, total, inactive := c.Unified, "memory.current", "inactive_file"
	if legacy, ok := c.Legacy["memory"]; ok {
		dir, total, inactive = legacy, "memory.usage_in_bytes", "total_inactive_file"
	}
	cpu, cpuErr := readCounter(c.Unified, "cpu.stat", "usage_usec")
	memory, memoryErr := readCounter(dir, total, "")
	cache, cacheErr := readCounter(dir, "memory.stat", inactive)
	return launch.Usage{CPU: time.Duration(cpu) * time.Microsecond, Memory: max(0, memory-cache)}, errors.Join(cpuErr, memoryErr, cacheErr)
}

// readCounter returns the number after a key, or with no key the file's first.
func readCounter(dir, file, key string) (int64, error) {
	text, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return 0, err
	}
	words := strings.Fields(string(text))
	at := slices.Index(words, key) + 1
	if at == 0 && key != "" || at == len(words) {
		return 0, fmt.Errorf("the cgroup's %s lacks its counter %s", file, key)
	}
	return strconv.ParseInt(words[at], 10, 64)
}
