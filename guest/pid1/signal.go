package pid1

import (
	"golang.org/x/sys/unix"

	"harness/fs"
)

func (t *jobTable) kill(j *job, timedOut bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j.pid != 0 {
		j.timedOut = timedOut
		t.tenantOf(j).signal(unix.SIGKILL)
	}
}

func (t *jobTable) signal(id string, sig unix.Signal) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := false
	for _, n := range t.tenants {
		found = n.id == id && n.signal(sig) || found
	}
	if !found {
		return fs.Errorf(unix.ESRCH, "job %s has no processes left to signal", id)
	}
	return nil
}

// signal reports whether the job had any process.
func (n tenant) signal(sig unix.Signal) bool {
	var pids []int
	if n.pid != 0 {
		pids = append(pids, n.pid) // it may have moved to another cgroup
	}
	populated := n.group.populated()
	if populated && (sig != unix.SIGKILL || !n.group.kill()) {
		pids = append(pids, members(n.group.dir, ".")...)
	}
	signalGroups(pids, sig)
	return populated || n.pid != 0
}

// signalGroups goes by process group, as only that also reaches a child that was
// forked after the list was made.
func signalGroups(pids []int, sig unix.Signal) {
	sent := map[int]bool{}
	for _, pid := range pids {
		// It may leave its group just before the signal comes.
		for group, _ := unix.Getpgid(pid); group > 1 && !sent[group]; group, _ = unix.Getpgid(pid) {
			sent[group] = true
			_ = unix.Kill(-group, sig) // it may have just ended
		}
	}
}
