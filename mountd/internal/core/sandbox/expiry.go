package sandbox

import (
	"errors"
	"slices"
	"strconv"
	"time"
)

const (
	// DefaultKeepRemoved is for how long a removal or a drop can be undone.
	DefaultKeepRemoved = 7 * 24 * time.Hour

	// The disk is short with less free than this, or than a tenth of a smaller one.
	shortOfRoom = 2 << 30
	// Undoing is not given up for less room than this.
	worthPurging = 16 << 20
	// So many of the forks that guests removed are kept in all, and so many of the
	// commits that they dropped from each sandbox. More would undo their quotas.
	keptOfGuests = 256
)

// Purged is what was deleted for good.
type Purged struct {
	Sandboxes []Removed
	Commits   int   // that were dropped from sandboxes that live on
	Freed     int64 // bytes of the store, by the collection that followed
}

// purgeUntil deletes for good all that was removed or dropped by a time.
func (h *Host) purgeUntil(last time.Time) (purged Purged, err error) {
	if due := h.removedThat(func(r Removed) bool { return !r.Time.After(last) }); len(due) > 0 {
		purged.Sandboxes, err = h.Purge(due)
	}
	for _, s := range h.List() {
		count, purgeErr := s.purgeDropped(func(d Dropped) bool { return !d.Time.After(last) })
		purged.Commits, err = purged.Commits+count, errors.Join(err, purgeErr)
	}
	return purged, err
}

// undoable returns when each of the things that can be brought back went, oldest first.
func (h *Host) undoable() (times []time.Time) {
	for _, r := range h.ListRemoved() {
		times = append(times, r.Time)
	}
	for _, s := range h.List() {
		for _, d := range s.Dropped() {
			times = append(times, d.Time)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// DiskIsShort reports that what was removed may be deleted for good before its time.
func (h *Host) DiskIsShort() bool {
	free, size, err := h.Free()
	return err == nil && free < min(shortOfRoom, size/10) || h.Store.Room() != nil
}

// makeRoom gives up one batch of what could be undone, if that gains anything:
// all that guests removed, or else the older half of the rest.
func (h *Host) makeRoom(use usage) error {
	times := h.undoable()
	if len(times) == 0 || h.heldForUndo(use) < worthPurging {
		return nil
	}
	purged, err := h.purgeOfGuests(0)
	if err == nil && len(purged.Sandboxes)+purged.Commits == 0 {
		purged, err = h.purgeUntil(times[(len(times)-1)/2])
	}
	h.Log.Warn("the disk is short, so what was removed is deleted for good before its time",
		"sandboxes", len(purged.Sandboxes), "commits", purged.Commits)
	h.Tell(Happening{Action: "disk-short", Err: err, Facts: Facts{"sandboxes": strconv.Itoa(len(purged.Sandboxes)), "commits": strconv.Itoa(purged.Commits)}})
	if err == nil {
		_, err = h.collect()
	}
	return err
}

// purgeOfGuests deletes for good what guests both made and removed, but for the last few.
func (h *Host) purgeOfGuests(keep int) (purged Purged, err error) {
	if forks := h.removedThat(func(r Removed) bool { return r.ByGuest }); len(forks) > keep {
		purged.Sandboxes, err = h.purge(forks[keep:], func(fork Removed) bool { return fork.ByGuest })
	}
	for _, s := range h.List() {
		if commits := slices.DeleteFunc(s.Dropped(), func(d Dropped) bool { return !d.ByGuest }); len(commits) > keep {
			count, purgeErr := s.purgeDropped(func(d Dropped) bool { return d.ByGuest && !d.Time.After(commits[keep].Time) })
			purged.Commits, err = purged.Commits+count, errors.Join(err, purgeErr)
		}
	}
	return purged, err
}
