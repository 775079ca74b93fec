package pid1

import (
	"errors"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const (
	headStart     = 40 * time.Millisecond // more than a short command takes, emulated on a busy host
	headStartRest = 5 * headStart         // or a burst of long jobs would each wait out the last one's
)

const anyChild, noChild = -1, -1 // as wait4 takes and returns them

// giveHeadStart does nothing until some process ends, or for as long as limit.
// Each switch between processes empties an emulator's caches. This way a short
// job runs undisturbed, and its start, output and exit leave in one frame.
func (t *jobTable) giveHeadStart(j *job, limit time.Duration) {
	if t.reapOne(j.pid) == 0 {
		deaths, timeout := uint64(1)<<(unix.SIGCHLD-1), unix.NsecToTimespec(limit.Nanoseconds())
		_, _, errno := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT,
			uintptr(unsafe.Pointer(&deaths)), 0, uintptr(unsafe.Pointer(&timeout)), unsafe.Sizeof(deaths), 0, 0)
		if errno != 0 {
			t.outrun = time.Now()
			return
		}
		t.reapOne(j.pid)
	}
	go t.reap() // in place of the signal's handler
}

func (t *jobTable) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	reaped := t.reapOne(anyChild)
	for ; reaped > 0; reaped = t.reapOne(anyChild) {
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
func (t *jobTable) reapOne(child int) int {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(child, &status, unix.WNOHANG, nil)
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
	n := t.tenantOf(j)
	n.pid = 0
	delete(t.running, j.pid)
	j.pid = 0
	if j.stopTimeout != nil {
		j.stopTimeout()
	}
	exit := protocol.Exit{Code: uint8(status.ExitStatus())}
	if status.Signaled() {
		exit = protocol.Exit{Signal: uint8(status.Signal()), TimedOut: j.timedOut}
	}
	if !childless() && n.group.populated() { // the first question is the cheaper
		go t.linger(j, n.group, exit)
	} else {
		j.end(exit)
	}
}
