package pid1

import (
	"errors"
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const (
	ioctlFreeze = 0xc0045877 // FIFREEZE
	ioctlThaw   = 0xc0045878 // FITHAW

	termGrace = 2 * time.Second
	killGrace = 10 * time.Second
)

// freeze stops processes first: one that was writing to a frozen disk could not stop.
func (m *machine) freeze() error {
	m.frozen = true
	m.jobs.gate.shut()
	err := m.freezeProcesses()
	if err == nil && !m.jobs.trust.hide(func() bool { return len(m.orders) > 0 }) {
		err = fs.Errorf(unix.ECANCELED, "the freeze was called off while the disk took no writes")
	}
	if err == nil && !contained() {
		err = m.freezeDisk()
	}
	if err != nil {
		return errors.Join(err, m.thaw())
	}
	return nil
}

// freezeProcesses polls, because the kernel holds the event back for up to 10 ms.
// A process stuck in the kernel never stops, so any later order ends the wait.
func (m *machine) freezeProcesses() error {
	freezer := m.jobs.cgroups
	if err := freezer.setFrozen(true); err != nil {
		return failed("freeze its processes", err)
	}
	eventually(math.MaxInt64, func() bool {
		if freezer.isFrozen() {
			return true
		}
		// Each process must run to stop, and that takes less than the shortest sleep.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return freezer.isFrozen() || len(m.orders) > 0
	})
	if !freezer.isFrozen() {
		return fs.Errorf(unix.ECANCELED, "the freeze was called off before every process had stopped")
	}
	return nil
}

func (m *machine) freezeDisk() error {
	err := unix.IoctlSetInt(m.root, ioctlFreeze, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil // frozen already, perhaps by a job, whose freeze is not ours to undo
	}
	m.diskFrozen = err == nil
	return failed("freeze its disk", err)
}

func (m *machine) thaw() error {
	if !m.frozen {
		return nil
	}
	var err error
	if m.diskFrozen {
		err = failed("thaw its disk", unix.IoctlSetInt(m.root, ioctlThaw, 0))
	}
	m.frozen, m.diskFrozen = false, false
	defer m.jobs.gate.open()
	m.jobs.trust.show()
	return errors.Join(err, failed("thaw its processes", m.jobs.cgroups.setFrozen(false)))
}

func (m *machine) shutdown() error {
	report(m.thaw())
	m.halted = true
	m.jobs.gate.shut()
	// Shells ignore TERM, and a stopped process acts on nothing.
	for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGCONT} {
		_ = unix.Kill(-1, sig) // there may be nobody left
	}
	if !eventually(termGrace, childless) {
		_ = unix.Kill(-1, unix.SIGKILL)
		eventually(killGrace, childless)
	}
	m.jobs.trust.hide(after(trustPatience))
	if contained() {
		return failed("write out its disk", unix.Syncfs(m.root))
	}
	// Either way the journal is emptied and the disk marked clean. Only the
	// second works while the host has a file open for writing.
	if unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_RDONLY, "") == nil {
		return nil
	}
	return m.freezeDisk()
}

func childless() bool {
	var info unix.Siginfo
	return errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// A gate keeps jobs from starting while the guest is frozen. A child that froze
// between fork and exec would stop init with it.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while the gate is open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.opened)
	g.opened = nil
}

// pass runs start once the gate is open, and keeps it open meanwhile.
func (g *gate) pass(cancel <-chan struct{}, start func() error) error {
	for {
		select {
		case <-cancel:
			return unix.ECANCELED
		default:
		}
		g.mu.Lock()
		opened := g.opened
		if opened == nil {
			defer g.mu.Unlock()
			return start()
		}
		g.mu.Unlock()
		select {
		case <-opened:
		case <-cancel:
		}
	}
}
