package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	freezerName = "harness"
	maxIdle     = 8
)

// A cgroup is reached through descriptors, because jobs may cover its path.
type cgroup struct {
	name        string
	dir, events int
	// On some kernels, a process cloned into a cgroup that was ever killed dies.
	killed bool
}

func makeCgroup(parent int, name string) (*cgroup, error) {
	if err := unix.Mkdirat(parent, name, 0o755); err != nil {
		return nil, err
	}
	dir, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	events, err := unix.Openat(dir, "cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		closeAll(dir)
		return nil, err
	}
	return &cgroup{name: name, dir: dir, events: events}, nil
}

// state reads as nothing if a job has removed the cgroup.
func (g *cgroup) state() (exists, populated, frozen bool) {
	var buf [64]byte
	n, err := unix.Pread(g.events, buf[:], 0)
	text := buf[:max(n, 0)]
	return err == nil, bytes.Contains(text, []byte("populated 1")), bytes.Contains(text, []byte("frozen 1"))
}

func (g *cgroup) populated() bool {
	_, populated, _ := g.state()
	return populated
}

func (g *cgroup) write(file, value string) error {
	fd, err := unix.Openat(g.dir, file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	_, err = unix.Write(fd, []byte(value))
	return err
}

// signal reports whether the cgroup had any process.
func (g *cgroup) signal(sig unix.Signal) bool {
	if !g.populated() {
		return false
	}
	if sig == unix.SIGKILL && g.write("cgroup.kill", "1") == nil {
		g.killed = true
		return true
	}
	for _, pid := range members(g.dir, ".") {
		_ = unix.Kill(pid, sig) // it may have just ended
	}
	return true
}

// members lists the processes in a cgroup and in those that its job made below it.
func members(parent int, name string) (pids []int) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	dir := os.NewFile(uintptr(fd), name)
	defer func() { _ = dir.Close() }()
	if procs, err := unix.Openat(fd, "cgroup.procs", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		file := os.NewFile(uintptr(procs), "cgroup.procs")
		text, _ := io.ReadAll(file) // a cgroup that is going away has no members
		_ = file.Close()
		for word := range strings.FieldsSeq(string(text)) {
			if pid, _ := strconv.Atoi(word); pid > 1 {
				pids = append(pids, pid)
			}
		}
	}
	entries, _ := dir.ReadDir(-1)
	for _, entry := range entries {
		if entry.IsDir() {
			pids = append(pids, members(fd, entry.Name())...)
		}
	}
	return pids
}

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
		closeAll(f.self.dir, f.self.events)
	}
	f.self = self
	return nil
}

func (f *freezer) setFrozen(frozen bool) error {
	if !frozen {
		return f.self.write("cgroup.freeze", "0")
	}
	return errors.Join(f.ensure(), f.self.write("cgroup.freeze", "1"))
}

func (f *freezer) isFrozen() bool {
	_, _, frozen := f.self.state()
	return frozen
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
	closeAll(g.dir, g.events)
	_ = unix.Unlinkat(f.root, freezerName+"/"+g.name, unix.AT_REMOVEDIR) // it stays if its job made cgroups in it
}
