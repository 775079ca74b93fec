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

// cgroupParent is the cgroup under which VMMs get theirs, or "" if none is ours to divide.
var cgroupParent = sync.OnceValue(func() string {
	dir := ownCgroup()
	offered := words(dir, "cgroup.controllers")
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if dir == "" || !slices.Contains(offered, controller) {
			return ""
		}
	}
	// Only the root, which has no type, may hold both processes and limited children.
	if len(words(dir, "cgroup.type")) > 0 && !vacate(dir) {
		return ""
	}
	if set(dir, "cgroup.subtree_control", "+cpu +memory +pids") != nil {
		return ""
	}
	sweep(dir)
	return dir
})

func ownCgroup() string {
	self, _ := os.ReadFile("/proc/self/cgroup")
	_, path, found := strings.Cut("\n"+string(self), "\n0::")
	if !found {
		return ""
	}
	return strings.TrimSuffix(filepath.Join(cgroupMount, strings.TrimSpace(path)), "/"+daemonCgroup)
}

// vacate moves this process and its children to a leaf, unless others share the cgroup.
func vacate(dir string) bool {
	self, members := strconv.Itoa(os.Getpid()), words(dir, "cgroup.procs")
	for _, pid := range members {
		status := words(filepath.Join("/proc", pid), "status")
		if pid != self && valueOf(status, "PPid:") != self {
			return false
		}
	}
	leaf := filepath.Join(dir, daemonCgroup)
	if os.MkdirAll(leaf, 0o755) != nil {
		return false
	}
	for _, pid := range members {
		if err := set(leaf, "cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return false
		}
	}
	return true
}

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
	parent := cgroupParent()
	if parent == "" {
		return nil, nil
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
	kills, _ := strconv.Atoi(valueOf(words(c.dir.Name(), "memory.events"), "oom_kill"))
	return kills > 0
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

func valueOf(words []string, key string) string {
	if i := slices.Index(words, key); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func set(dir, name, value string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644)
}
