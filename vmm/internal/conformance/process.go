package conformance

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
)

// A VMM is a running machine as seen from outside, not through vmm.Machine.
type VMM interface {
	// Memory reads the guest's memory where the VMM holds it.
	Memory() io.ReaderAt
	// Crash ends the VMM without its back end having asked.
	Crash()
	Exists() bool
}

// A Finder returns the VMM that was started with a spec.
type Finder func(*testing.T, vmm.Spec) VMM

// A process is a real VMM.
type process struct {
	t          *testing.T
	pid        int
	memorySize int64
	memoryName string
}

func findProcess(t *testing.T, spec vmm.Spec) VMM {
	t.Helper()
	return process{t, findVMM(t, spec.Dir), spec.MemorySize, filepath.Base(spec.Memory)}
}

func (p process) Crash()       { must(p.t, syscall.Kill(p.pid, syscall.SIGKILL)) }
func (p process) Exists() bool { return syscall.Kill(p.pid, 0) == nil }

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

// Memory finds the mapping of the memory file. It needs a machine that was
// restored, and is small enough to be mapped in one piece. That may have holes by now.
func (p process) Memory() io.ReaderAt {
	t, dir := p.t, fmt.Sprint("/proc/", p.pid)
	t.Helper()
	maps, err := os.ReadFile(dir + "/maps")
	must(t, err)
	for line := range strings.Lines(string(maps)) {
		var start, end, offset, inode uint64
		var permissions, device string
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &permissions, &offset, &device, &inode)
		if name := filepath.Base(strings.TrimSpace(line)); err == nil && (name == "memory" || name == p.memoryName) {
			file, err := os.Open(dir + "/mem")
			must(t, err)
			t.Cleanup(func() { _ = file.Close() })
			return io.NewSectionReader(file, int64(start-offset), p.memorySize)
		}
	}
	t.Fatalf("the VMM does not map its memory file:\n%s", maps)
	return nil
}
