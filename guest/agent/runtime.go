package agent

import (
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// calmMonitor slows the runtime's monitor, which is the second thread of a Go
// program. It wakes every 20 µs while there is work, and under emulation that
// costs more than the work. Timer slack makes it wait for the kernel's next tick.
func calmMonitor() error {
	const slack = 10 * time.Millisecond
	threads, err := os.ReadDir("/proc/self/task")
	monitor := math.MaxInt
	for _, thread := range threads {
		if id, _ := strconv.Atoi(thread.Name()); id > 1 {
			monitor = min(monitor, id)
		}
	}
	if err == nil {
		err = os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", monitor), fmt.Append(nil, slack.Nanoseconds()), 0)
	}
	return failed("calm its agent's runtime", err)
}

// asJob runs fork on a thread whose settings a job should inherit.
//
// One that the monitor made has the monitor's timer slack. And under emulation,
// where each switch between processes empties the emulator's caches, a job that
// wakes waits for its turn: a reader then takes many packets at once.
func asJob(emulated bool, fork func()) {
	const usual = 50 * time.Microsecond
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usual), 0, 0, 0) // it can't fail
	if emulated {
		setPolicy(unix.SCHED_BATCH)
		defer setPolicy(unix.SCHED_NORMAL)
	}
	fork()
}

func setPolicy(policy uintptr) {
	var priority int32
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETSCHEDULER, 0, policy, uintptr(unsafe.Pointer(&priority))) // either policy works
}

// ignoreSignals catches all that would end a Go program. The kernel shields
// PID 1 from the rest, and from the OOM killer. Jobs would inherit SIG_IGN, and
// SIG_DFL ends even PID 1 if the signal comes while its first thread blocks it.
func ignoreSignals() {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGTERM, syscall.SIGSTKFLT, syscall.SIGSYS)
}
