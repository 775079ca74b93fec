package conformance

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"harness/vmm"
)

// findVMM returns the child that works in dir, without asking the back end.
func findVMM(t *testing.T, dir string) int {
	t.Helper()
	want, err := os.Stat(dir)
	must(t, err)
	processes, err := filepath.Glob("/proc/[0-9]*")
	must(t, err)
	for _, process := range processes {
		status, _ := os.ReadFile(process + "/status")
		if !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			continue
		}
		if cwd, err := os.Stat(process + "/cwd"); err == nil && os.SameFile(cwd, want) {
			pid, err := strconv.Atoi(filepath.Base(process))
			must(t, err)
			return pid
		}
	}
	t.Fatalf("no child process works in %s", dir)
	return 0
}

// guestMemory is the mapping of the memory file in a VMM's address space.
type guestMemory struct {
	*io.SectionReader
	io.Closer
}

// openGuestMemory needs a machine that was restored, and is small enough to have one mapping.
func openGuestMemory(t *testing.T, spec vmm.Spec) guestMemory {
	t.Helper()
	process := fmt.Sprint("/proc/", findVMM(t, spec.Dir))
	maps, err := os.ReadFile(process + "/maps")
	must(t, err)
	for line := range strings.Lines(string(maps)) {
		var start, end, offset, inode uint64
		var permissions, device string
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &permissions, &offset, &device, &inode)
		if err == nil && inode != 0 && int64(end-start) == spec.MemorySize {
			file, err := os.Open(process + "/mem")
			must(t, err)
			return guestMemory{io.NewSectionReader(file, int64(start), spec.MemorySize), file}
		}
	}
	t.Fatalf("the VMM does not map its memory file:\n%s", maps)
	return guestMemory{}
}
