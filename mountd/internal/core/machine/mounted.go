package machine

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"harness/cas"
	"harness/vmm"
)

// The host's kernel writes to a disk that it has mounted whether or not the
// machine is paused, and once more when it unmounts it.

// settle is take for when only such a disk is wanted.
func (c *capture) settle(ctx context.Context) error {
	return c.machine.vmm.(vmm.Settler).Settle(ctx)
}

// writeOut pauses a machine with such a disk, and writes out what the host has cached
// of it. Unmounting would too, but loses in silence what takes over unmountTime.
func (m *Machine) writeOut(ctx context.Context, limit time.Duration) error {
	if settler, ok := m.vmm.(vmm.Settler); ok {
		return m.Ask(ctx, limit, settler.Settle)
	}
	return nil
}

// takeLast is take for a machine that is about to end. Nothing may reach its disk
// after the seal, as the next overlay may go on top of another commit's disk.
func (c *capture) takeLast(ctx context.Context) (err error) {
	m := c.machine
	if err = c.take(ctx); err == nil && m.mountsDisk() {
		c.serve, err = m.pool.config.Files.Hold(m.disk)
	}
	return err
}

// divertWrites lets the unmounting go to a copy of the stored disk, which ends
// with the machine. Failing those writes would fill the host's log with errors.
func (c *capture) divertWrites(stored cas.Root) {
	m, dir := c.machine, c.machine.pool.scratchPath("ended")
	view, err := m.pool.config.Store.OpenView(stored, dir, 0)
	m.pool.warnIf(err, "a disk will be unmounted with errors, which harm nothing")
	c.serve(view)
	if err != nil {
		return
	}
	discard := m.discard
	m.discard = sync.OnceFunc(func() {
		discard()
		m.pool.warnIf(errors.Join(view.Close(), os.RemoveAll(dir)), "removing an ended machine's writes failed")
	})
}

// SaveShutDown is SaveAndEnd for a container that has shut down, and whose link is
// closed. If it fails, End must follow.
func (m *Machine) SaveShutDown(ctx context.Context, to Saving) error {
	c := &capture{machine: m}
	err := m.Ask(ctx, restoreTime, c.takeLast)
	if err != nil {
		return err
	}
	var snap Snapshot
	if c.overlay, err = m.disk.Seal(); err == nil {
		to.Paused()
		snap, err = c.commit(to)
	}
	if err != nil {
		c.serve(m.disk)
		return err
	}
	c.divertWrites(snap.Trees[DiskTree])
	m.pool.background.Go(m.discard)
	return nil
}
