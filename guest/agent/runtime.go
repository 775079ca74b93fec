package agent

import (
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
)

// heapRoom is how much garbage may pile up between collections.
const heapRoom = 12 << 20

func tuneRuntime() {
	// Goroutines hand work to each other all the time, and with one processor
	// that wakes no thread.
	runtime.GOMAXPROCS(1)
	// With a percentage, Go also collects every two minutes in an idle guest.
	debug.SetGCPercent(-1)
	limitHeap(struct{}{})
}

// limitHeap sets the size that starts the next collection, and runs again after it.
func limitHeap(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const runtimeOwn = 8 << 20 // the limit covers more than the heap
	debug.SetMemoryLimit(2*int64(live[0].Value.Uint64()) + heapRoom + runtimeOwn)
	runtime.AddCleanup(new(*byte), limitHeap, struct{}{})
}

// ignoreSignals catches all that would end a Go program. The kernel shields
// PID 1 from the rest, and from the OOM killer. Jobs would inherit SIG_IGN.
func ignoreSignals() {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGTERM, syscall.SIGSTKFLT, syscall.SIGSYS)
}
