package pid1

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// heapRoom is how much garbage may pile up between collections.
	heapRoom = 12 << 20
	// The threads that read FUSE requests each keep a processor while they wait.
	wideProcessors = 5
	narrowAfter    = time.Second
)

// A tuning holds the runtime's settings. Init has one processor, since
// goroutines then hand work to each other without waking a thread. It has more
// only while shares are in use.
type tuning struct {
	mu         sync.Mutex // held for whatever stops the world
	wide, used atomic.Bool
	heapLimit  int64
}

func newTuning() *tuning {
	runtime.GOMAXPROCS(1 + waitingThreads())
	// With a percentage, Go also collects every two minutes in an idle guest.
	debug.SetGCPercent(-1)
	t := new(tuning)
	t.limitHeap()
	return t
}

// limitHeap sets the size that starts the next collection, and runs again after it.
func (t *tuning) limitHeap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const runtimeOwn = 8 << 20 // the limit covers more than the heap
	t.heapLimit = 2*int64(live[0].Value.Uint64()) + heapRoom + runtimeOwn
	debug.SetMemoryLimit(t.heapLimit)
	runtime.AddCleanup(new(*byte), (*tuning).limitHeap, t)
}

// widen never waits: the holder of the lock may be waiting for its caller.
func (t *tuning) widen() {
	if t.used.Store(true); !t.wide.Load() && t.mu.TryLock() {
		defer t.mu.Unlock()
		t.widenLocked()
	}
}

func (t *tuning) widenLocked() {
	if !t.wide.Swap(true) {
		runtime.GOMAXPROCS(wideProcessors + waitingThreads())
		time.AfterFunc(narrowAfter, t.narrow)
	}
}

func (t *tuning) narrow() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.used.Swap(false) {
		time.AfterFunc(narrowAfter, t.narrow)
		return
	}
	t.wide.Store(false)
	runtime.GOMAXPROCS(1 + waitingThreads())
}

// whileServing runs a fork whose child may use a share before its exec. Until
// then the forking thread keeps its processor and can't be stopped, so serving
// the child takes another processor, and no collection.
func (t *tuning) whileServing(fork func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.widenLocked()
	debug.SetMemoryLimit(math.MaxInt64)
	defer debug.SetMemoryLimit(t.heapLimit)
	debug.SetGCPercent(-1) // this waits for a collection that is under way
	fork()
}
