package pid1

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A cgroup is reached through descriptors, because jobs may cover its path.
type cgroup struct {
	name        string
	dir, events int
	procs       int // never read: while it is open, a fork into the cgroup need not make its inode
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
	events, eventsErr := unix.Openat(dir, eventsFile(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	procs, procsErr := unix.Openat(dir, "cgroup.procs", unix.O_PATH|unix.O_CLOEXEC, 0)
	g := &cgroup{name: name, dir: dir, events: events, procs: procs}
	if err := cmp.Or(eventsErr, procsErr); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func eventsFile() string {
	if underGVisor() {
		return "cgroup.procs" // its cgroups are of version 1
	}
	return "cgroup.events"
}

func (g *cgroup) close() { closeAll(g.dir, g.events, g.procs) }

// state reads as nothing if a job has removed the cgroup.
func (g *cgroup) state() (exists, populated, frozen bool) {
	if underGVisor() {
		return unix.Faccessat(g.dir, "tasks", unix.F_OK, 0) == nil, len(members(g.dir, ".")) > 0, false
	}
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

// kill reports false if the kernel can't end a whole cgroup at once.
func (g *cgroup) kill() bool {
	done := g.write("cgroup.kill", "1") == nil
	g.killed = g.killed || done
	return done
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
