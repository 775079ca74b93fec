package pages

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"harness/vmm"
)

// A Mapping is a part of a file in a process's memory.
type Mapping struct {
	Address uintptr
	vmm.Extent
	Name string // the last part of the file's path
}

// FileMappings lists a process's private, writable mappings of files, by address.
func FileMappings(pid int) (mappings []Mapping, err error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(maps)) {
		addresses, rest, writable := strings.Cut(line, " rw-p ")
		if !writable || !strings.Contains(rest, "/") {
			continue
		}
		// Sscanf would take a millisecond over every library's lines.
		start, end, _ := strings.Cut(addresses, "-")
		offset, _, _ := strings.Cut(rest, " ")
		mappings = append(mappings, Mapping{
			Address: uintptr(hex(start)),
			Extent:  vmm.Extent{Offset: hex(offset), Length: hex(end) - hex(start)},
			Name:    filepath.Base(strings.TrimSuffix(strings.TrimSpace(rest), " (deleted)")),
		})
	}
	return mappings, err
}

func hex(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 16, 64) // the kernel wrote them
	return n
}
