package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount  = "/sys/fs/cgroup"
	daemonCgroup = "harness-daemon"
	vmCgroup     = "harness-vm-%d-" // the daemon's process ID

	// Room for the VMM beside its guest: translated code, buffers, I/O threads.
	spareMemory  = 512 << 20
	spareThreads = 128
	cpuPeriod    = 100_000
)

// delegatedCgroup returns the cgroup under which this process may set limits,
// or "". It changes nothing.
func delegatedCgroup() string {
	self, _ := os.ReadFile("/proc/self/cgroup")
	_, path, found := strings.Cut("\n"+string(self), "\n0::")
	if !found {
		return ""
	}
	dir := filepath.Join(cgroupMount, strings.TrimSpace(path))
	if filepath.Base(dir) == daemonCgroup {
		dir = filepath.Dir(dir)
	}
	offered := words(dir, "cgroup.controllers")
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(offered, controller) {
			return ""
		}
	}
	if unix.Access(dir, unix.W_OK) != nil || unix.Access(filepath.Join(dir, "cgroup.subtree_control"), unix.W_OK) != nil {
		return ""
	}
	// Only the root may hold both processes and limited children, and other
	// processes are not ours to move.
	isOther := func(pid string) bool { return pid != strconv.Itoa(os.Getpid()) }
	if !isRootCgroup(dir) && slices.ContainsFunc(words(dir, "cgroup.procs"), isOther) {
		return ""
	}
	return dir
}

func isRootCgroup(dir string) bool { return len(words(dir, "cgroup.type")) == 0 }

// cgroupParent readies the delegated cgroup for children, or is "".
var cgroupParent = sync.OnceValues(func() (string, error) {
	dir := delegatedCgroup()
	if dir == "" {
		return "", nil
	}
	if !isRootCgroup(dir) {
		leaf := filepath.Join(dir, daemonCgroup)
		if err := errors.Join(os.MkdirAll(leaf, 0o755), set(leaf, "cgroup.procs", "0")); err != nil {
			return "", err
		}
	}
	sweep(dir)
	return dir, set(dir, "cgroup.subtree_control", "+cpu +memory +pids")
})

// sweep removes what killed daemons left.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var daemon int
		if _, err := fmt.Sscanf(entry.Name(), vmCgroup, &daemon); err == nil && errors.Is(unix.Kill(daemon, 0), unix.ESRCH) {
			_ = unix.Rmdir(filepath.Join(dir, entry.Name()))
		}
	}
}

// A cgroup limits one VMM. A nil one limits nothing.
type cgroup struct {
	dir *os.File
}

func newCgroup(cpus int, memory int64) (*cgroup, error) {
	parent, err := cgroupParent()
	if parent == "" || err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(parent, fmt.Sprintf(vmCgroup, os.Getpid()))
	if err != nil {
		return nil, err
	}
	var dir *os.File
	err = errors.Join(
		set(path, "cpu.max", fmt.Sprint((cpus+1)*cpuPeriod, cpuPeriod)),
		set(path, "memory.max", fmt.Sprint(memory+memory/32+spareMemory)),
		set(path, "pids.max", fmt.Sprint(cpus+spareThreads)))
	if err == nil {
		dir, err = os.Open(path)
	}
	if err != nil {
		_ = unix.Rmdir(path)
		return nil, err
	}
	return &cgroup{dir}, nil
}

// enter has a child born in the cgroup. Moving it later takes milliseconds.
func (c *cgroup) enter(attr *syscall.SysProcAttr) {
	if c != nil {
		attr.UseCgroupFD, attr.CgroupFD = true, int(c.dir.Fd())
	}
}

func (c *cgroup) outOfMemory() bool {
	if c == nil {
		return false
	}
	events := words(c.dir.Name(), "memory.events")
	i := slices.Index(events, "oom_kill")
	return i >= 0 && i+1 < len(events) && events[i+1] != "0"
}

func (c *cgroup) remove() {
	if c != nil {
		c.dir.Close()
		_ = unix.Rmdir(c.dir.Name())
	}
}

func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}

func set(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644)
}
