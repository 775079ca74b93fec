package pid1

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const anyChild, noChild = -1, -1 // as wait4 takes and returns them

func (t *jobTable) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	reaped := t.reapOne()
	for ; reaped > 0; reaped = t.reapOne() {
		runtime.Gosched() // the host hears first, and works while this tidies up
	}
	// The last process of a cgroup is a child of PID 1, so this misses none.
	staying := t.tenants[:0]
	for _, n := range t.tenants {
		switch {
		case n.pid != 0:
			staying = append(staying, n)
		case reaped != noChild && n.group.populated():
			n.script.remove()
			staying = append(staying, tenant{id: n.id, group: n.group})
		default:
			t.cgroups.put(n.group)
			t.scripts.retire(n.script)
		}
	}
	t.tenants = staying
}

// reapOne returns the child that had ended, 0 if none had, or noChild.
func (t *jobTable) reapOne() int {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(anyChild, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if j := t.running[pid]; j != nil {
			t.finish(j, status)
		}
		return pid
	}
}

func (t *jobTable) finish(j *job, status unix.WaitStatus) {
	t.tenantOf(j).pid = 0
	delete(t.running, j.pid)
	j.pid = 0
	if j.timer != nil {
		j.timer.Stop()
	}
	if status.Signaled() {
		j.end(protocol.Exit{Signal: uint8(status.Signal()), TimedOut: j.timedOut})
	} else {
		j.end(protocol.Exit{Code: uint8(status.ExitStatus())})
	}
}
