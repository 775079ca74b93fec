package machine

import (
	"context"
	"sync"

	"harness/cas"
)

// A Saving says where a machine is saved, and what goes with it.
type Saving struct {
	Tx *cas.Tx
	// Paused is called at the instant that is saved, while the guest stands still.
	Paused func()
	// Commit makes Tx durable. The disk is from then on the snapshot's, under
	// the overlays numbered firstOverlay and up.
	Commit func(snap Snapshot, firstOverlay uint64) error
}

// Save stores the machine as it is now, and lets the guest go on whether that
// fails or not. It returns the machine that the guest goes on in, which may be
// a new one with the same link.
func (m *Machine) Save(ctx context.Context, to Saving) (*Machine, error) {
	c, err := m.capture(ctx)
	if err != nil {
		return m, err
	}
	to.Paused()
	var resuming sync.WaitGroup
	resumed := c.copyMemory()
	if resumed {
		resuming.Go(func() { c.resume(ctx) })
	}
	snap, err := c.commit(to)
	m.pool.waits.guest.time(resuming.Wait)
	if err == nil {
		m.pool.warnIf(c.stored(snap), "tidying up after a capture failed")
	}
	if err == nil && c.Stale {
		if next := c.swap(ctx, snap); next != nil {
			return next, nil
		}
	}
	if !resumed {
		m.pool.waits.guest.time(func() { c.resume(ctx) })
	}
	return m, err
}

// SaveAndEnd stores the machine and ends it. The link is left suspended, for
// a Restore to continue. If saving fails, the guest goes on.
func (m *Machine) SaveAndEnd(ctx context.Context, to Saving) error {
	c, err := m.captureBy(ctx, (*capture).takeLast)
	if err != nil {
		return err
	}
	to.Paused()
	snap, err := c.commit(to)
	if err != nil {
		c.resume(ctx)
		return err
	}
	if c.serve != nil {
		c.divertWrites(snap.Trees[DiskTree])
	}
	m.leaveLink()
	return nil
}

// leaveLink ends a paused machine. That writes nothing more, so nobody need wait for it.
func (m *Machine) leaveLink() {
	m.client.Suspend()
	m.pool.background.Go(m.discard)
}

func (c *capture) commit(to Saving) (Snapshot, error) {
	snap, err := c.store(to.Tx)
	if err != nil {
		return snap, err
	}
	return snap, to.Commit(snap, c.overlay)
}

// swap goes on in a new VMM, which gives the old one's private memory back to
// the host and makes captures small again. If it returns nil the old one is
// still paused, and must be resumed.
func (c *capture) swap(ctx context.Context, snap Snapshot) *Machine {
	old, p := c.machine, c.machine.pool
	next, err := p.load(ctx, old.backend, snap, old.disk)
	if err != nil {
		p.warnIf(err, "starting a fresh VMM failed, so the old one goes on")
		return nil
	}
	old.leaveLink()
	next.client = old.client
	if err := next.connect(ctx, restoreTime); err != nil {
		p.warnIf(err, "the guest did not go on in a fresh VMM")
		next.vmm.Kill()
		return next
	}
	c.thaw(ctx, next)
	return next
}

// SealDisk seals the overlay while the guest's filesystem is frozen, and returns
// the number of the next. A VM need not pause for that, as its freeze has
// flushed the disk. A filesystem that the host mounts is written out by its back end.
func (m *Machine) SealDisk(ctx context.Context) (next uint64, unfrozen bool, err error) {
	if m.mountsDisk() {
		c, err := m.captureBy(ctx, (*capture).settle)
		if err != nil {
			return 0, false, err
		}
		c.resume(ctx)
		return c.overlay, c.unfrozen, nil
	}
	c := capture{unfrozen: m.Ask(ctx, freezeTime, m.client.Freeze) != nil}
	defer c.thaw(ctx, m)
	next, err = m.disk.Seal()
	return next, c.unfrozen, err
}
