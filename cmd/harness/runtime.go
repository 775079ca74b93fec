package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Left to itself, the runtime lets garbage grow as large as what is live. Most
// of a large daemon's heap is buffers, which cost little to mark, so collecting
// more often is cheap there.
const (
	garbageAllowance = 40 << 20
	leastGCPercent   = 25
)

// waitingThreads is how many are usually blocked reading FUSE requests. Each
// keeps its processor until the runtime notices, and other work would wait.
const waitingThreads = 6

// tuneRuntime sets the collector's pace after each of its cycles, for good.
func tuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + waitingThreads)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(100)
	}
}

func paceCollector(current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := int(100 * garbageAllowance / max(live[0].Value.Uint64(), garbageAllowance))
	// Each change stops the world, so it is made in steps.
	if percent = max(percent/5*5, leastGCPercent); percent != current {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), paceCollector, percent)
}
