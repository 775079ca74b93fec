package pid1

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// calmMonitor slows the runtime's monitor, which is the second thread of a Go
// program. It wakes every 20 µs while there is work, and under emulation that
// costs more than the work. Timer slack makes it wait for the kernel's next tick.
func calmMonitor() error {
	if underGVisor() {
		return nil // it has no timer slack
	}
	const slack = 10 * time.Millisecond
	ids, err := threadIDs()
	if len(ids) > 1 {
		err = os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", ids[1]), fmt.Append(nil, slack.Nanoseconds()), 0)
	}
	return failed("calm its init's runtime", err)
}

// scheduleAsBatch keeps init, and the jobs that inherit this, from preempting others
// when they wake. Each switch between processes empties an emulator's caches, and
// this way a reader takes many packets at once.
func scheduleAsBatch() error {
	// A thread may make another before this loop reaches it.
	for done := 0; ; {
		ids, err := threadIDs()
		for _, id := range ids {
			err = cmp.Or(err, unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_BATCH}, 0))
		}
		if err != nil || len(ids) == done {
			return failed("set its scheduling policy", err)
		}
		done = len(ids)
	}
}

// threadIDs returns them oldest first.
func threadIDs() (ids []int, err error) {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, err
}

// asJob runs fork on a thread with the usual timer slack. One that the monitor
// made has the monitor's, which the job would inherit.
func asJob(fork func()) {
	const usual = 50 * time.Microsecond
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usual), 0, 0, 0) // it can't fail
	fork()
}

// ignoreSignals catches all that would end a Go program. The kernel shields
// PID 1 from the rest, and from the OOM killer. Jobs would inherit SIG_IGN, and
// SIG_DFL ends even PID 1 if the signal comes while its first thread blocks it.
func ignoreSignals() {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGTERM, syscall.SIGSTKFLT, syscall.SIGSYS)
}
