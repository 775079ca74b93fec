package supervisor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/vmm/internal/launch"
)

const cgroupName = "harness-container-%d-" // the daemon's process ID

// Cgroups are a container's folders in the host's hierarchies, or their parents.
type Cgroups struct {
	Unified string
	// Legacy has the limits, by controller, where those are still in version 1.
	Legacy map[string]string
}

func controllers() []string { return []string{"cpu", "memory", "pids"} }

// FindCgroups returns where containers get theirs: under this process's own if
// it can, so that what limits the daemon limits them.
func FindCgroups() (Cgroups, error) {
	if isUnified(cgroupMount) {
		return findUnified()
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Cgroups{}, err
	}
	parents := Cgroups{Legacy: map[string]string{}}
	for line := range strings.Lines(string(own)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		names, path, _ := strings.Cut(line, ":")
		if names == "" {
			parents.Unified = filepath.Join(cgroupMount, "unified", path)
		}
		for name := range strings.SplitSeq(names, ",") {
			if slices.Contains(controllers(), name) {
				parents.Legacy[name] = filepath.Join(cgroupMount, name, path)
			}
		}
	}
	if !isUnified(parents.Unified) || len(parents.Legacy) < len(controllers()) {
		return Cgroups{}, errNoCgroups()
	}
	return parents, nil
}

func findUnified() (Cgroups, error) {
	if own := launch.CgroupParent(); own != "" {
		return Cgroups{Unified: own}, nil
	}
	// A cgroup that others share, such as a login session's, can't be divided.
	if os.WriteFile(cgroupMount+"/cgroup.subtree_control", []byte("+cpu +memory +pids"), 0) != nil {
		return Cgroups{}, errNoCgroups()
	}
	return Cgroups{Unified: cgroupMount}, nil
}

func errNoCgroups() error {
	return fmt.Errorf("it needs cgroup v2, alone or beside v1, and the cpu, memory and pids controllers, writable under %s: %w",
		cgroupMount, syscall.ENOTSUP)
}

func isUnified(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// NewChild names the cgroups of one more container. Its supervisor makes them.
func (c Cgroups) NewChild() Cgroups {
	name := fmt.Sprintf(cgroupName, os.Getpid()) + rand.Text()[:8]
	child := Cgroups{Unified: filepath.Join(c.Unified, name), Legacy: map[string]string{}}
	for controller, dir := range c.Legacy {
		child.Legacy[controller] = filepath.Join(dir, name)
	}
	return child
}

func (c Cgroups) dirs() []string {
	dirs := []string{c.Unified}
	for _, dir := range c.Legacy {
		dirs = append(dirs, dir)
	}
	return dirs
}

// Remove is for when a supervisor was killed before it could do that.
func (c Cgroups) Remove() {
	for _, dir := range c.dirs() {
		removeCgroup(unix.AT_FDCWD, dir)
	}
}

// Sweep removes the children that were left by supervisors killed with their daemon.
func (c Cgroups) Sweep() {
	for _, dir := range c.dirs() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			var daemon int
			if _, err := fmt.Sscanf(entry.Name(), cgroupName, &daemon); err == nil && errors.Is(unix.Kill(daemon, 0), unix.ESRCH) {
				removeCgroup(unix.AT_FDCWD, filepath.Join(dir, entry.Name()))
			}
		}
	}
}

// removeCgroup also removes those below it. The kernel spares any that is in use.
func removeCgroup(parent int, name string) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	entries, _ := dir.ReadDir(-1)
	for _, entry := range entries {
		if entry.IsDir() {
			removeCgroup(fd, entry.Name())
		}
	}
	_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}
