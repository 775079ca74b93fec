package pid1

import (
	"errors"
	"sync/atomic"
	"time"

	"harness/guest/internal/protocol"
	"harness/guest/internal/trust"
)

// trustPatience bounds a wait for the disk, which a job may have frozen.
const trustPatience = 10 * time.Second

// A trustKeeper has the daemon's certificate authority in the guest's stores
// while jobs run, and out of them whenever the host may read the disk.
type trustKeeper struct {
	stores *trust.Stores
	hidden atomic.Bool
	used   atomic.Bool // until then it costs a job or a commit nothing
	// overdue is closed when the last work that was left to itself ends.
	overdue atomic.Pointer[chan struct{}]
}

func newTrustKeeper() *trustKeeper {
	k := new(trustKeeper)
	var err error
	k.stores, err = trust.Open("/", protocol.TrustDir, protocol.FilesDir+"/"+protocol.RootsFile, k.hidden.Load)
	report(failed("take an old certificate out of its stores", err))
	return k
}

func (k *trustKeeper) set(authority []byte) {
	k.used.Store(true)
	k.await(func() error { return k.stores.Set(authority) }, after(trustPatience))
}

// hide reports whether it was done before giveUp said so.
func (k *trustKeeper) hide(giveUp func() bool) bool {
	k.hidden.Store(true)
	return k.await(k.stores.Settle, giveUp)
}

func (k *trustKeeper) show() {
	k.hidden.Store(false)
	k.await(k.stores.Settle, after(trustPatience))
}

func (k *trustKeeper) prepare(env []string) []string {
	if !k.used.Load() {
		return env
	}
	if done := k.overdue.Load(); done != nil {
		select {
		case <-*done:
		default: // this may be the job that thaws the disk
			report(failed("add a certificate to its stores", errors.New("the disk takes no writes")))
			return env
		}
	}
	env, err := k.stores.Prepare(env)
	report(failed("add a certificate to its stores", err))
	return env
}

// await leaves work to finish by itself if giveUp says so.
func (k *trustKeeper) await(work func() error, giveUp func() bool) (finished bool) {
	if !k.used.Load() {
		return true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		report(failed("change its stores of certificates", work()))
	}()
	for {
		select {
		case <-done:
			return true
		case <-time.After(100 * time.Millisecond):
			if giveUp() {
				k.overdue.Store(&done)
				return false
			}
		}
	}
}

func after(wait time.Duration) func() bool {
	start := time.Now()
	return func() bool { return time.Since(start) > wait }
}
