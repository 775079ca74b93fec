package sandbox

import (
	"context"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
)

func errNotMade(what, instead string) error {
	return fs.Errorf(syscall.EPERM, "%s is not this guest's own; %s, or have the owner set guest_api full", what, instead)
}

// ErrNotMade refuses a guest a commit that it did not make.
func ErrNotMade(id cas.Hash) error {
	return errNotMade("commit "+Short(id), "make a commit and use that")
}

// mayUse reports whether the actor may run from, point at or drop a commit.
func (c *change) mayUse(id cas.Hash) bool {
	return !c.actor.confined() || slices.Contains(c.s.chainFrom(c.actor.guest.id), c.makerOf(id))
}

// checkRights is the last word on what a guest does to history. Every change
// passes it, so a command that knows nothing of guests destroys nothing for one.
func (c *change) checkRights() error {
	for name, id := range c.refs {
		if err := c.checkRef(name, id); err != nil {
			return err
		}
	}
	for _, id := range c.dropped {
		if !c.mayUse(id) {
			return errNotMade("commit "+Short(id), "leave it")
		}
	}
	return c.checkEntry(c.record.Branch)
}

// checkRef takes a zero ID for a deletion.
func (c *change) checkRef(name string, to cas.Hash) error {
	if err := c.checkAdoption(to); err != nil || !c.actor.confined() {
		return err
	}
	if from := c.s.refs[name]; !from.IsZero() && !c.advances(name, to) && !c.s.MadeBy(c.actor.guest.id).Branch(name) {
		return errNotMade("branch "+name, "make a branch and use that")
	}
	if !to.IsZero() && to != c.s.record.Head && !c.mayUse(to) {
		return ErrNotMade(to)
	}
	return nil
}

// advances reports whether the change adds one commit to the current branch.
func (c *change) advances(name string, to cas.Hash) bool {
	return name == c.s.record.Branch && slices.ContainsFunc(c.kept, func(commit *Commit) bool { return commit.ID == to && commit.Parent == c.s.refs[name] })
}

func (c *change) checkEntry(branch string) error {
	if !c.actor.confined() || branch == "" || branch == c.s.record.Branch || c.s.refs[branch].IsZero() || c.s.MadeBy(c.actor.guest.id).MayEnter(branch) {
		return nil
	}
	return errNotMade("branch "+branch, "check out a commit by its ID")
}

// checkAdoption counts an automatic commit that would no longer expire as a new one.
func (c *change) checkAdoption(id cas.Hash) error {
	if slices.Contains(c.s.record.Automatic, id) {
		return c.s.checkRoom(c.actor)
	}
	return nil
}

// checkCheckout refuses what a guest may not run from, before its machine is touched.
func (c *change) checkCheckout(commit *Commit, to position) error {
	if !c.mayUse(commit.ID) {
		return ErrNotMade(commit.ID)
	}
	if to.MovesBranch {
		if err := c.checkRef(to.Branch, to.Head); err != nil {
			return err
		}
	}
	if err := c.checkEntry(to.Branch); err != nil {
		return err
	}
	if c.record.Settings.Autocommit && len(commit.snapshot.Jobs) > 0 {
		return c.s.checkRoom(c.actor) // each of them will end in a commit again
	}
	return c.checkAdoption(to.Head)
}

// droppable leaves out the commits that the command's actor may not drop.
func (s *Sandbox) droppable(ids []cas.Hash) []cas.Hash {
	if !s.actor.confined() {
		return ids
	}
	made := s.MadeBy(s.actor.guest.id)
	return slices.DeleteFunc(ids, func(id cas.Hash) bool { return !made.Commit(id) })
}

// CheckRemovalBy lets a guest remove only a fork that it made, and only while
// nobody above it has added to the history of that, or of the forks that go with it.
func (s *Sandbox) CheckRemovalBy(ctx context.Context, guestID string) error {
	for _, other := range append(s.host.List(), s) {
		if other != s && !slices.Contains(other.ForkedBy(), s.id) {
			continue
		}
		// A commit that is waiting for its turn counts too.
		if err := other.Settle(ctx); err != nil && other == s {
			return err
		}
		if !other.MadeBy(guestID).sandbox() {
			return errNotMade("sandbox "+other.Name()+", or some of its history,", "leave it")
		}
	}
	return ctx.Err()
}
