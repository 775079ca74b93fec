package sandbox

import (
	"maps"
	"strings"

	"harness/cas"
	"harness/mountd/internal/core/job"
)

// addFirst begins a history with a snapshot of another. It keeps only what the
// machine needs to run on: not what the host had noted of how it got there.
func (c *change) addFirst(message string, snap snapshot) (*Commit, error) {
	snap.Sources, snap.Trees = nil, maps.Clone(snap.Trees)
	maps.DeleteFunc(snap.Trees, func(name string, _ cas.Root) bool { return strings.HasPrefix(name, hostStateTrees) })
	snap.Jobs = job.WithoutPast(snap.Jobs, snap.Trees)
	return c.add(cas.Hash{}, message, snap)
}

// beginAt is borrow for a fork that takes no history.
func (c *change) beginAt(from *Sandbox, text, message string) (first *Commit, err error) {
	err = from.holding(text, func(owner *Sandbox, commit *Commit) error {
		if c.actor.confined() && !owner.MadeBy(c.actor.guest.id).Commit(commit.ID) {
			return ErrNotMade(commit.ID)
		}
		c.pin(commit.snapshot.Snapshot)
		first, err = c.addFirst(message, commit.snapshot)
		return err
	})
	return first, err
}
