package sandbox

import (
	"cmp"
	"context"
	"sync"

	"harness/cas"
	"harness/mountd/internal/core/job"
)

// save stores the machine as it is now and lets it carry on. What edit adds to
// the change becomes durable together with it.
func (s *Sandbox) save(ctx context.Context, c *change, edit func(snapshot) error) error {
	if s.vm == nil {
		return s.saveAtRest(c, edit)
	}
	taken, jobs, err := s.capture(ctx)
	if err != nil {
		return err
	}
	var resuming sync.WaitGroup
	resumed := taken.copyMemory()
	if resumed {
		resuming.Go(func() { taken.resume(ctx) })
	}
	snap, err := s.store(c, taken, jobs, edit)
	resuming.Wait()
	if err == nil {
		s.warnIf(taken.stored(snap), "tidying up after a capture failed")
	}
	if !resumed && (err != nil || !taken.Stale || !s.swap(ctx, taken, snap)) {
		taken.resume(ctx)
	}
	return err
}

// saveAndEnd is save for a machine that is not to run on. It does run on if
// the saving fails; otherwise its link is left suspended.
func (s *Sandbox) saveAndEnd(ctx context.Context, c *change, edit func(snapshot) error) error {
	if s.vm == nil {
		return s.saveAtRest(c, edit)
	}
	if s.vm.diskOnly() {
		return s.shutDownAndSave(ctx, c, edit)
	}
	before, why := s.state, s.why
	if err := s.halt(); err != nil {
		return err
	}
	taken, jobs, err := s.capture(ctx)
	if err == nil {
		if _, err = s.store(c, taken, jobs, edit); err != nil {
			taken.resume(ctx)
		}
	}
	if err != nil {
		return cmp.Or(s.enter(before, why), err)
	}
	s.link.Suspend()
	// A paused machine writes nothing more, so nobody need wait for its end.
	s.host.background.Go(s.vm.discard)
	s.vm = nil
	s.rebaseDisk()
	return nil
}

func (s *Sandbox) capture(ctx context.Context) (*capture, job.Mark, error) {
	// Refusing now spares the guest a pause, which on a full disk would have to
	// wait for writes that are themselves waiting for space.
	if err := s.host.Store.Room(); err != nil {
		return nil, job.Mark{}, err
	}
	settleCtx, cancel := context.WithTimeout(ctx, freezeTime)
	defer cancel()
	s.jobs.Settle(settleCtx)
	taken, err := s.vm.capture(ctx)
	if err != nil {
		return nil, job.Mark{}, err
	}
	if taken.unfrozen {
		s.log.Warn("the guest did not freeze in time, and is saved as it is")
	}
	var jobs job.Mark
	if !s.vm.diskOnly() {
		jobs = s.jobs.Mark()
	}
	taken.addHostFiles = s.markHostState()
	return taken, jobs, nil
}

func (s *Sandbox) store(c *change, taken *capture, jobs job.Mark, edit func(snapshot) error) (snapshot, error) {
	snap, err := taken.store(c.tx)
	if err = cmp.Or(err, taken.addHostFiles(c.tx, &snap)); err != nil {
		return snap, err
	}
	if snap.Jobs, err = jobs.Store(c.tx, snap.Trees); err != nil {
		return snap, err
	}
	snap.Sources = c.record.Sources
	c.record.Disk, c.record.FirstOverlay = snap.Trees[DiskTree], taken.overlay
	if err := edit(snap); err != nil {
		return snap, err
	}
	return snap, c.apply()
}

// saveAtRest saves a machine that has no VMM: a paused one is saved already,
// and of a stopped one there is only the disk.
func (s *Sandbox) saveAtRest(c *change, edit func(snapshot) error) error {
	if err := s.sealDisk(c); err != nil {
		return err
	}
	snap := s.record.Paused
	if snap == nil {
		disk, err := s.disk.WriteSealed(c.tx)
		if err != nil {
			return err
		}
		snap = &snapshot{Format: format, Shape: s.record.Shape, Trees: map[string]cas.Root{DiskTree: disk},
			Unfrozen: s.record.State != Stopped}
	}
	snap = new(*snap)
	snap.Sources = c.record.Sources
	if err := s.markHostState()(c.tx, snap); err != nil {
		return err
	}
	c.pin(*snap)
	c.record.Disk = snap.Trees[DiskTree]
	if err := edit(*snap); err != nil {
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

// swap goes on in a new VMM, which gives the old one's private memory back to
// the host and makes captures small again. If it reports false the old one is
// still paused, and must be resumed.
func (s *Sandbox) swap(ctx context.Context, taken *capture, snap snapshot) bool {
	old := s.vm
	next, err := s.host.restore(ctx, old.backend, snap, s.disk)
	if err != nil {
		s.warnIf(err, "starting a fresh VMM failed, so the old one goes on")
		return false
	}
	old.client.Suspend()
	s.host.background.Go(old.discard)
	next.client = old.client
	err = next.connect(ctx, restoreTime)
	s.adopt(next)
	if err != nil {
		s.warnIf(err, "the guest did not go on in a fresh VMM")
		next.machine.Kill()
		return true
	}
	taken.thaw(ctx, next)
	return true
}

func (s *Sandbox) warnIf(err error, what string) {
	if err != nil {
		s.log.Warn(what, "error", err)
	}
}
