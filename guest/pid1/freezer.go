package pid1

import (
	"errors"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	freezerName = "harness"
	maxIdle     = 8
)

// A freezer is the cgroup above all jobs' cgroups. It hands empty ones out again,
// since making and removing one costs about as much as a short job. The gate
// orders take and setFrozen, and the job table's lock take and put.
type freezer struct {
	root int // of the whole hierarchy
	self *cgroup
	idle []*cgroup
	made int
}

func newFreezer() (*freezer, error) {
	root, err := unix.Open(cgroupRoot, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	f := &freezer{root: root}
	return f, f.ensure()
}

// ensure makes the freezer, at boot and again if the host or a job removed it.
func (f *freezer) ensure() error {
	if f.self != nil {
		if exists, _, _ := f.self.state(); exists {
			return nil
		}
	}
	self, err := makeCgroup(f.root, freezerName)
	if err != nil {
		return err
	}
	if f.self != nil {
		f.self.close()
	}
	f.self = self
	if !contained() {
		report(failed("limit the number of processes", f.reserveThreads()))
	}
	return nil
}

// reserveThreads keeps jobs from taking the last ones. A Go program that can't
// make a thread dies.
func (f *freezer) reserveThreads() error {
	const reserve = 384 // the kernel's own threads come out of this too
	limit := math.MaxInt
	for _, name := range []string{"threads-max", "pid_max"} {
		text, readErr := os.ReadFile("/proc/sys/kernel/" + name)
		n, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return errors.Join(readErr, err)
		}
		limit = min(limit, n)
	}
	if err := (&cgroup{dir: f.root}).write("cgroup.subtree_control", "+pids"); err != nil {
		return err
	}
	return f.self.write("pids.max", strconv.Itoa(max(limit-reserve, limit/2)))
}

// setFrozen does nothing under gVisor, which has no freezer. The host pauses all of it.
func (f *freezer) setFrozen(frozen bool) error {
	if underGVisor() {
		return nil
	}
	if !frozen {
		return f.self.write("cgroup.freeze", "0")
	}
	if err := f.ensure(); err != nil {
		return err
	}
	return f.self.write("cgroup.freeze", "1")
}

func (f *freezer) isFrozen() bool {
	_, _, frozen := f.self.state()
	return frozen || underGVisor()
}

func (f *freezer) take() (*cgroup, error) {
	for len(f.idle) > 0 {
		g := f.idle[len(f.idle)-1]
		f.idle = f.idle[:len(f.idle)-1]
		if exists, populated, frozen := g.state(); exists && !populated && !frozen {
			return g, nil
		}
		f.remove(g)
	}
	if err := f.ensure(); err != nil {
		return nil, err
	}
	f.made++
	return makeCgroup(f.self.dir, "job-"+strconv.Itoa(f.made))
}

// put takes back an empty cgroup.
func (f *freezer) put(g *cgroup) {
	if g.killed || len(f.idle) == maxIdle {
		f.remove(g)
	} else {
		f.idle = append(f.idle, g)
	}
}

func (f *freezer) remove(g *cgroup) {
	g.close()
	_ = unix.Unlinkat(f.root, freezerName+"/"+g.name, unix.AT_REMOVEDIR) // it stays if its job made cgroups in it
}
