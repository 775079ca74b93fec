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

// ignoreSignals takes away the runtime's handlers, which would end the agent and
// which every fork has to undo. The kernel shields PID 1 from signals that have
// none, and from the OOM killer. SIG_IGN would not do, as jobs would inherit it.
func ignoreSignals() {
	// The runtime needs these to turn its own faults into panics.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV)
	const lastSignal, reserved, maskSize = 64, 32, 8 // the runtime keeps 32 to 34
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch sig {
		case syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGCHLD, syscall.SIGURG, syscall.SIGPROF,
			syscall.SIGKILL, syscall.SIGSTOP, reserved, reserved + 1, reserved + 2:
			continue
		}
		signal.Ignore(sig)
		var byDefault [4]uintptr // struct sigaction
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0)
	}
}
