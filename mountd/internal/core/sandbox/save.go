package sandbox

import (
	"cmp"
	"context"
	"time"

	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/machine"
)

// settleTime is how long a guest gets to answer the starts of jobs before it is saved.
const settleTime = 15 * time.Second

// save stores the machine as it is now and lets it carry on. What edit adds to
// the change becomes durable together with it.
func (s *Sandbox) save(ctx context.Context, c *change, edit func(snapshot) error) error {
	if s.machine == nil {
		return s.saveAtRest(c, edit)
	}
	return s.saveLive(ctx, c, edit, func(to machine.Saving) error {
		next, err := s.machine.Save(ctx, to)
		if next != s.machine {
			s.adopt(next)
		}
		return err
	})
}

// saveAndEnd is save for a machine that is not to run on. It does run on if
// the saving fails; otherwise its link is left suspended.
func (s *Sandbox) saveAndEnd(ctx context.Context, c *change, edit func(snapshot) error) error {
	if s.machine == nil {
		return s.saveAtRest(c, edit)
	}
	if s.machine.DiskOnly() {
		return s.shutDownAndSave(ctx, c, edit)
	}
	before, why := s.state, s.why
	if err := s.halt(); err != nil {
		return err
	}
	err := s.saveLive(ctx, c, edit, func(to machine.Saving) error { return s.machine.SaveAndEnd(ctx, to) })
	if err != nil {
		return cmp.Or(s.enter(before, why), err)
	}
	s.machine = nil
	s.rebaseDisk()
	return nil
}

// saveLive adds the jobs and the host state of the same instant to what the
// machine saves, and applies the change.
func (s *Sandbox) saveLive(ctx context.Context, c *change, edit func(snapshot) error, save func(machine.Saving) error) error {
	// Refusing now spares the guest a pause, which on a full disk would have to
	// wait for writes that are themselves waiting for space.
	if err := s.host.Store.Room(); err != nil {
		return err
	}
	s.meter.note()
	settleCtx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	s.jobs.Settle(settleCtx)

	var jobs job.Mark
	var files heldFiles
	defer files.release()
	mark := func() {
		if !s.machine.DiskOnly() {
			jobs = s.jobs.Mark()
		}
		files = s.holdHostState()
	}
	commit := func(saved machine.Snapshot, firstOverlay uint64) (err error) {
		if saved.Unfrozen {
			s.log.Warn("the guest did not freeze in time, and is saved as it is")
		}
		// SetUser does not tell the machine.
		saved.Shape = saved.Shape.WithUser(s.record.Shape.User, s.record.Shape.Home)
		snap := snapshot{Snapshot: saved, Sources: c.record.Sources}
		if snap.Trees, err = files.store(c.tx, snap.Trees); err != nil {
			return err
		}
		if snap.Jobs, err = jobs.Store(c.tx, snap.Trees); err != nil {
			return err
		}
		s.noteStored(snap.Trees[DiskTree])
		c.record.Disk, c.record.FirstOverlay = snap.Trees[DiskTree], firstOverlay
		if err := edit(snap); err != nil {
			return err
		}
		return c.apply()
	}
	return save(machine.Saving{Tx: c.tx, Paused: mark, Commit: commit})
}

// saveAtRest saves a machine that has no VMM: a paused one is saved already,
// and of a stopped one there is only the disk.
func (s *Sandbox) saveAtRest(c *change, edit func(snapshot) error) error {
	if err := s.sealDisk(c); err != nil {
		return err
	}
	var snap snapshot
	if s.record.Paused != nil {
		snap = *s.record.Paused
	} else {
		disk, err := machine.WriteDisk(c.tx, s.disk)
		if err != nil {
			return err
		}
		s.noteStored(disk)
		snap.Snapshot = machine.DiskSnapshot(s.record.Shape, disk, s.record.State != Stopped)
	}
	files := s.holdHostState()
	trees, err := files.store(c.tx, snap.Trees)
	if err != nil {
		return err
	}
	snap.Trees, snap.Sources = trees, c.record.Sources
	c.pin(snap.Snapshot)
	c.record.Disk = snap.Trees[DiskTree]
	if err := edit(snap); err != nil {
		return err
	}
	if err := c.apply(); err != nil {
		return err
	}
	s.rebaseDisk()
	return nil
}

// sealDisk makes the change leave behind every overlay written so far.
func (s *Sandbox) sealDisk(c *change) (err error) {
	if err := s.openDisk(); err != nil {
		return err
	}
	c.record.FirstOverlay, err = s.disk.Seal()
	return err
}

// rebaseDisk follows the record after a change made while no VMM was writing.
// A disk that cannot follow is closed, and opened anew when it is next needed.
func (s *Sandbox) rebaseDisk() {
	if s.disk.Size() != s.record.Disk.Size || s.disk.Rebase(s.record.Disk, s.record.FirstOverlay) != nil {
		s.closeDisk()
	}
}

func (s *Sandbox) closeDisk() {
	if s.disk != nil {
		s.warnIf(s.disk.Close(), "closing the disk failed")
		s.disk = nil
	}
}

func (s *Sandbox) warnIf(err error, what string) {
	if err != nil {
		s.log.Warn(what, "error", err)
	}
}
