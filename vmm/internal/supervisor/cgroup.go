package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// guestCgroup is the root of what the container sees. The one above it is
	// out of its reach, and is the one that is frozen.
	guestCgroup = "guest"
	maxTasks    = 4096
	cpuPeriod   = 100_000
	// A process that waits for the frozen init never stops, nor does it run.
	freezeTime = time.Second
)

// openCgroups can be used after the host's mounts have been left behind.
type openCgroups struct {
	unified *os.Root
	legacy  map[string]*os.Root
	name    string
	parents []*os.File
}

// make returns what it has made even if it fails, for removal.
func (c Cgroups) make(cpus int, memory int64) (open *openCgroups, err error) {
	open = &openCgroups{name: filepath.Base(c.Unified), legacy: map[string]*os.Root{}}
	if open.unified, err = open.add(c.Unified); err != nil {
		return open, err
	}
	for controller, dir := range c.Legacy {
		if open.legacy[controller], err = open.add(dir); err != nil {
			return open, err
		}
	}
	err = errors.Join(set(open.unified, "cgroup.max.descendants", maxTasks), open.unified.Mkdir(guestCgroup, 0o755))
	if len(c.Legacy) > 0 {
		return open, errors.Join(err, open.limitLegacy(cpus, memory))
	}
	return open, errors.Join(err, open.limit(cpus, memory))
}

func (c *openCgroups) add(dir string) (*os.Root, error) {
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	c.parents = append(c.parents, parent)
	if err := os.MkdirAll(dir, 0o755); err != nil { // controllers may share a hierarchy
		return nil, err
	}
	return os.OpenRoot(dir)
}

// limit puts the limits where programs in the container look for them.
func (c *openCgroups) limit(cpus int, memory int64) error {
	err := errors.Join(
		c.unified.WriteFile("cgroup.subtree_control", []byte("+cpu +memory +pids"), 0),
		c.unified.WriteFile(guestCgroup+"/cpu.max", fmt.Append(nil, cpus*cpuPeriod, cpuPeriod), 0),
		set(c.unified, guestCgroup+"/memory.max", memory),
		set(c.unified, guestCgroup+"/pids.max", maxTasks))
	_ = set(c.unified, guestCgroup+"/memory.swap.max", 0) // the host may not count swap
	return err
}

func (c *openCgroups) limitLegacy(cpus int, memory int64) error {
	err := set(c.legacy["cpu"], "cpu.cfs_quota_us", int64(cpus)*cpuPeriod)
	if errors.Is(err, unix.EINVAL) {
		err = nil // the parent's is smaller
	}
	err = errors.Join(err, set(c.legacy["memory"], "memory.limit_in_bytes", memory), set(c.legacy["pids"], "pids.max", maxTasks))
	_ = set(c.legacy["memory"], "memory.memsw.limit_in_bytes", memory) // the host may not count swap
	return err
}

// inLegacy calls start on a thread of its own, whose children are under the limits
// that the runtime can't see. A thread moves itself at once, where moving another
// process waits for every CPU to pass through the scheduler.
func (c *openCgroups) inLegacy(start func() error) error {
	ended := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread then ends with this goroutine
		if unix.Gettid() == unix.Getpid() {
			// This one can't end, and would take the process's memory along.
			defer runtime.UnlockOSThread()
			ended <- c.inLegacy(start)
			return
		}
		for _, group := range c.legacy {
			if err := set(group, "tasks", 0); err != nil {
				ended <- fmt.Errorf("its limits could not be set: %w", err)
				return
			}
		}
		ended <- start()
	}()
	return <-ended
}

// delegate lets init make cgroups for its jobs. The limits stay the host's.
func (c *openCgroups) delegate(root int) (err error) {
	for _, name := range []string{".", "cgroup.procs"} {
		err = errors.Join(err, c.unified.Chown(filepath.Join(guestCgroup, name), root, root))
	}
	return err
}

func (c *openCgroups) setFrozen(frozen bool) error {
	if !frozen {
		return set(c.unified, "cgroup.freeze", 0)
	}
	if err := set(c.unified, "cgroup.freeze", 1); err != nil {
		return err
	}
	eventually(freezeTime, func() bool {
		events, _ := c.unified.ReadFile("cgroup.events")
		return bytes.Contains(events, []byte("frozen 1"))
	})
	return nil
}

func (c *openCgroups) remove() {
	for _, parent := range c.parents {
		removeCgroup(int(parent.Fd()), c.name)
	}
}

func set(group *os.Root, file string, value int64) error {
	return group.WriteFile(file, strconv.AppendInt(nil, value, 10), 0)
}
