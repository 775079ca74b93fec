package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"harness/vmm"
)

// A batch is new sandboxes that are made together, from one commit; most often
// there is one. Their records are written in one transaction and, if any fails
// to start, deleted in one. So no crash leaves a part of a batch.
type batch struct {
	host    *Host
	members []*Sandbox
	tickets []ticket // each one's first, so that no command comes before all are made
}

// prepareBatch takes all of the names, or none.
func (h *Host) prepareBatch(names []string, shape Shape, backend string) (b batch, err error) {
	for _, name := range names {
		if err := checkName("sandbox", name); err != nil {
			return b, err
		}
	}
	if shape, err = shape.Checked(); err != nil {
		return b, err
	}
	// This only spares the folders of a batch that has no chance.
	h.mu.Lock()
	err = h.checkVacancy(names...)
	h.mu.Unlock()
	b.host = h
	for i := 0; i < len(names) && err == nil; i++ {
		var s *Sandbox
		s, err = h.newSandbox(record{Format: format, ID: newID(), Name: names[i], Created: time.Now(),
			Shape: shape, Backend: backend, Pinned: backend != "", State: Stopped, Branch: firstBranch}, creating)
		b.members, b.tickets = append(b.members, s), append(b.tickets, s.commands.take())
	}
	if err == nil {
		err = h.register(b.members)
	}
	if err != nil {
		for _, s := range b.members {
			_ = os.RemoveAll(h.sandboxDir(s.id))
		}
	}
	return b, err
}

// make gives the members their history, and runs them from the commit that origin
// returns. Their changes share a transaction, and only the first may pin or stage.
func (b batch) make(cause Cause, origin func(context.Context, []*change) (*Commit, error), vanishOnFailure bool) error {
	step, began := map[Cause]string{Created: "create", Forked: "fork", Cloned: "clone"}[cause], time.Now()
	err := b.startFrom(context.Background(), cause, origin)
	for _, s := range b.members {
		_ = s.observe(step, began, err)
	}
	if err != nil {
		b.unmake(err)
	}
	for i, s := range b.members {
		if err != nil && vanishOnFailure {
			b.host.unregister(s)
		}
		s.unlock(b.tickets[i])
		close(s.made)
	}
	return err
}

func (b batch) startFrom(ctx context.Context, cause Cause, origin func(context.Context, []*change) (*Commit, error)) error {
	synced := make(chan error, 1) // only the records need wait for that
	go func() { synced <- b.host.syncFolders() }()
	changes := b.begin()
	first := changes[0]
	defer first.close()
	commit, err := origin(ctx, changes)
	if err = cmp.Or(err, <-synced); err != nil {
		return err
	}
	if err := b.host.budget.reserveEach(b.members, commit.snapshot.Shape.Memory); err != nil {
		return err
	}
	var backend vmm.Backend
	if commit.snapshot.HasMemory() && !first.record.diskOnly() {
		if backend, err = first.backendFor(ctx, commit, cause); err != nil {
			return err
		}
	}
	for _, c := range changes {
		c.record.Head, c.refs[c.record.Branch] = commit.ID, commit.ID
		c.record.moveTo(commit.snapshot, backend)
	}
	if err := applyTogether(changes); err != nil {
		return err
	}
	errs := b.each(func(i int, s *Sandbox) error { return s.runFirst(ctx, cause, commit, backend, changes[i].stage) })
	for i, err := range errs {
		if err != nil && len(errs) > 1 {
			return fmt.Errorf("%s did not start, so none of the %d was made: %w", b.members[i].Name(), len(errs), err)
		}
	}
	return cmp.Or(errs...)
}

// begin starts a change of each member, all in the first one's transaction.
func (b batch) begin() (changes []*change) {
	for i, s := range b.members {
		changes = append(changes, s.begin())
		if i > 0 {
			changes[i].tx.Close()
			changes[i].tx = changes[0].tx
		}
	}
	return changes
}

// each works on all the members at once.
func (b batch) each(work func(int, *Sandbox) error) []error {
	var group sync.WaitGroup
	errs := make([]error, len(b.members))
	for i, s := range b.members {
		group.Go(func() { errs[i] = work(i, s) })
	}
	group.Wait()
	return errs
}

// unmake also ends the members that did start.
func (b batch) unmake(cause error) {
	err := errors.Join(b.each(func(_ int, s *Sandbox) error {
		why := fmt.Errorf("sandbox %s could not be made: %w", s.Name(), cause)
		s.noteFailure(why)
		b.host.extensions.each(func(e Extension) { e.Removing(s) })
		if s.state.hasGuest() {
			s.dropMachine()
			_ = s.enter(failed, why) // the table allows it from halting
		}
		return s.end(unmade, why)
	})...)
	if err == nil {
		err = b.host.erase(b.members...)
	}
	b.members[0].warnIf(err, "removing a sandbox that was not made failed")
}
