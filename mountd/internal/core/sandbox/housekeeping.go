package sandbox

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// The store collects by itself when garbage is both this large and this share of it.
const (
	worthCollecting = 256 << 20
	garbageShare    = 4
	garbageDelay    = 5 * time.Second
)

// GC gives back the space of chunks that nothing needs, and returns how much.
func (h *Host) GC() (int64, error) {
	freed, err := h.Store.GC(h.ctx)
	if err == nil {
		h.Log.Info("collected garbage", "freed", freed)
	}
	return freed, err
}

func (h *Host) noteGarbage() {
	select {
	case h.garbage <- struct{}{}:
	default:
	}
}

func (h *Host) collectWhenWorthIt() {
	for delay := garbageDelay; ; {
		select {
		case <-h.garbage:
		case <-h.ctx.Done():
			return
		}
		select {
		case <-time.After(delay):
		case <-h.ctx.Done():
			return
		}
		if h.Store.Stats().Stored < worthCollecting {
			continue
		}
		began := time.Now()
		usage, err := h.measure(h.ctx)
		// Looking costs more as the store grows, so it is done more rarely.
		delay = max(garbageDelay, restFactor*time.Since(began))
		if err == nil && usage.Garbage >= max(worthCollecting, h.Store.Stats().Stored/garbageShare) {
			_, err = h.GC()
		}
		if err != nil && h.ctx.Err() == nil {
			h.Log.Warn("collecting garbage failed", "error", err)
		}
	}
}

// Check verifies every commit and chunk. Its error names the damaged ones.
func (h *Host) Check() error {
	damages, err := h.Store.Check(h.ctx)
	if err != nil || len(damages) == 0 {
		return err
	}
	var report strings.Builder
	for _, damage := range damages {
		if s, err := h.Find(strings.TrimPrefix(damage.Repo, sandboxRepos)); err == nil {
			damage.Repo = s.name
		} else {
			h.machines.Damaged(damage.Repo)
		}
		fmt.Fprintf(&report, "\n%s", damage)
	}
	return fs.Errorf(syscall.EIO, "the store is damaged; drop or prune these commits, or write the same data again to heal them:%s", &report)
}
