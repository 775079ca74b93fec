package sandbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// purgeBatch is how many sandboxes or commits one transaction deletes for good.
const purgeBatch = 1000

// A removalMark is in the record of a sandbox that can still be restored.
type removalMark struct {
	Time       time.Time `json:"time"`
	By         string    `json:"by,omitempty"`
	ByGuest    bool      `json:"by_guest,omitempty"`
	OfGuest    bool      `json:"of_guest,omitempty"` // a guest made it, and no user has added to its history
	With       string    `json:"with,omitempty"`     // the ID of the sandbox that it went with
	WasRunning bool      `json:"was_running,omitempty"`
	// Unflushed says that its guest did not write out its cache, so its disk is as after a power cut.
	Unflushed bool `json:"unflushed,omitempty"`
}

// Removed describes a sandbox that was removed. All that it had stored stays
// where it was, but nothing of it is open.
type Removed struct {
	removalMark
	ID, Name  string
	Created   time.Time
	Dir       string
	Image     string
	Workspace string
	Commits   int
	HadTTL    bool      // one that removes, which a restore turns off
	Until     time.Time // it can be restored; zero if it is gone for good
}

func (h *Host) describeRemoved(r record, mark removalMark, commits int) Removed {
	return Removed{removalMark: mark, ID: r.ID, Name: r.Name, Created: r.Created, Dir: h.sandboxDir(r.ID), Image: r.Shape.Image,
		Workspace: r.Settings.Workspace, Commits: commits, HadTTL: r.Settings.TTL.Removes(), Until: mark.Time.Add(h.KeepRemoved)}
}

// ListRemoved returns those that can be restored, the last removed first.
func (h *Host) ListRemoved() []Removed { return h.removedThat(func(Removed) bool { return true }) }

// removedThat copies and sorts only those that match, as a week's batches leave very many.
func (h *Host) removedThat(match func(Removed) bool) (all []Removed) {
	h.mu.Lock()
	for _, r := range h.removed {
		if match(r) {
			all = append(all, r)
		}
	}
	h.mu.Unlock()
	slices.SortFunc(all, func(a, b Removed) int { return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.ID, b.ID)) })
	return all
}

// Stored returns, by ID, the Dir of each sandbox whose data must stay: those that
// are listed, are being removed, or can be restored.
func (h *Host) Stored() map[string]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	dirs := map[string]string{}
	for _, s := range slices.AppendSeq(slices.Collect(maps.Values(h.sandboxes)), maps.Keys(h.removing)) {
		dirs[s.id] = s.Dir()
	}
	for id := range h.removed {
		dirs[id] = h.sandboxDir(id)
	}
	return dirs
}

// AwaitRemovals waits for those under way, of the sandboxes whose name or ID matches.
func (h *Host) AwaitRemovals(ctx context.Context, matches func(idOrName string) bool) error {
	h.mu.Lock()
	removing := maps.Clone(h.removing)
	h.mu.Unlock()
	for s, gone := range removing {
		if matches(s.Name()) || matches(s.id) {
			if err := await(ctx, gone); err != nil {
				return err
			}
		}
	}
	return nil
}

// SettleRemovals gives those under way time to end. One that is queued behind a
// long command must not hold up what is about other sandboxes.
func (h *Host) SettleRemovals(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	_ = h.AwaitRemovals(ctx, func(string) bool { return true })
}

// Purge deletes removed sandboxes for good, with the forks that went with them
// and hold no user's commits, and returns those that it did. It passes over any that was restored meanwhile.
func (h *Host) Purge(chosen []Removed) ([]Removed, error) {
	return h.purge(chosen, func(fork Removed) bool { return fork.OfGuest })
}

// purge takes along only the forks that follows picks.
func (h *Host) purge(chosen []Removed, follows func(fork Removed) bool) (purged []Removed, err error) {
	h.restoring.Lock()
	defer h.restoring.Unlock()
	due := map[string]bool{}
	h.mu.Lock()
	for _, r := range chosen {
		due[r.ID] = h.removed[r.ID].Time.Equal(r.Time)
	}
	h.mu.Unlock()
	doomed := slices.DeleteFunc(h.ListRemoved(), func(r Removed) bool { return !due[r.ID] && (!due[r.With] || !follows(r)) })
	for batch := range slices.Chunk(doomed, purgeBatch) {
		var ids []string
		for _, r := range batch {
			ids = append(ids, r.ID)
		}
		if deleteErr := h.deleteRepos(ids...); deleteErr != nil {
			return purged, errors.Join(err, deleteErr)
		}
		for _, r := range batch {
			h.mu.Lock()
			delete(h.removed, r.ID)
			h.mu.Unlock()
			h.Log.Info("deleted a removed sandbox for good", "sandbox", r.Name, "id", r.ID)
			r.Until = time.Time{}
			purged, err = append(purged, r), errors.Join(err, h.forget(r.ID))
		}
	}
	return purged, err
}

func (h *Host) deleteRepos(ids ...string) error {
	if err := h.removeLabels(ids); err != nil {
		return err
	}
	tx := h.Store.Begin()
	defer tx.Close()
	for _, id := range ids {
		tx.DeleteRepo(sandboxRepos + id)
	}
	defer h.noteGarbage()
	return tx.Commit()
}

// forget deletes what a sandbox had outside its repo, once that is gone.
func (h *Host) forget(id string) error {
	err := h.extensions.try(func(e Extension) error { return e.Forget(id) })
	return errors.Join(err, os.RemoveAll(h.sandboxDir(id)))
}
