package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// The store collects by itself when garbage is both this large and this share of it.
const (
	worthCollecting = 256 << 20
	garbageShare    = 4
	shortRestFactor = 4 // in place of restFactor, while the disk is short
	garbageDelay    = 5 * time.Second
)

// GC deletes for good all that was removed or dropped, and gives back the space
// of the chunks that nothing needs.
func (h *Host) GC() (purged Purged, err error) {
	h.SettleRemovals(h.ctx)
	if times := h.undoable(); len(times) > 0 {
		purged, err = h.purgeUntil(times[len(times)-1])
	}
	freed, collectErr := h.collect()
	purged.Freed = freed
	return purged, errors.Join(err, collectErr)
}

func (h *Host) collect() (int64, error) {
	freed, err := h.Store.GC(h.ctx)
	if err == nil {
		h.Log.Info("collected garbage", "freed", freed)
	}
	return freed, err
}

func (h *Host) noteGarbage() { h.garbage.Store(true) }

// keepHouse deletes what has had its time, and collects when that is worth it.
func (h *Host) keepHouse() {
	for delay := garbageDelay; ; {
		select {
		case <-time.After(delay):
		case <-h.ctx.Done():
			return
		}
		began := time.Now()
		if err := h.tidy(); err != nil && h.ctx.Err() == nil {
			h.Log.Warn("collecting garbage failed", "error", err)
		}
		// Looking costs more as the store grows, so it is done more rarely.
		delay = max(garbageDelay, restFactor*time.Since(began))
		if h.DiskIsShort() {
			delay = max(garbageDelay, shortRestFactor*time.Since(began))
		}
	}
}

func (h *Host) tidy() error {
	_, err := h.purgeUntil(time.Now().Add(-h.KeepRemoved))
	_, guestsErr := h.purgeOfGuests(keptOfGuests)
	err = errors.Join(err, guestsErr)
	short := h.DiskIsShort()
	if noted := h.garbage.Swap(false); !short && (!noted || h.Store.Stats().Stored < worthCollecting) {
		return err
	}
	use, measureErr := h.measure(h.ctx)
	if measureErr != nil {
		return errors.Join(err, measureErr)
	}
	if use.Garbage >= max(worthCollecting, h.Store.Stats().Stored/garbageShare) || short && use.Garbage >= worthPurging {
		freed, collectErr := h.collect()
		h.Tell(Happening{Action: "automatic-gc", Facts: Facts{"freed": strconv.FormatInt(freed, 10)}, Err: collectErr})
		err = errors.Join(err, collectErr)
	}
	if short && h.DiskIsShort() {
		err = errors.Join(err, h.makeRoom(use))
	}
	return err
}

// Check verifies every commit and chunk. Its error names the damaged ones.
func (h *Host) Check() error {
	damages, err := h.Store.Check(h.ctx)
	if err != nil || len(damages) == 0 {
		return err
	}
	var report strings.Builder
	removed := h.ListRemoved()
	for _, damage := range damages {
		id := strings.TrimPrefix(damage.Repo, sandboxRepos)
		if s := h.ByID(id); s != nil {
			damage.Repo = s.Name()
		} else if at := slices.IndexFunc(removed, func(r Removed) bool { return r.ID == id }); at >= 0 {
			damage.Repo = removed[at].Name + " (removed)"
		} else {
			h.machines.Damaged(damage.Repo)
		}
		fmt.Fprintf(&report, "\n%s", damage)
	}
	return fs.Errorf(syscall.EIO, "the store is damaged; drop or prune these commits and run gc, or write the same data again to heal them:%s", &report)
}
