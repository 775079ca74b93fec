package machine

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sort"

	"harness/cas"
	"harness/vmm"
)

// copyLimit is the most changed memory that is copied so that the guest can
// run while it is stored. For more, the guest waits.
const copyLimit = 64 << 20

// A capture is one instant of a machine, on its way to the store.
type capture struct {
	vmm.Capture
	machine  *Machine
	unfrozen bool
	overlay  uint64 // the first that holds only later writes
	// serve is set while the disk's reads and writes are held up, and names the view that they go to.
	serve func(*cas.View)
}

// capture freezes the guest and pauses its machine. If it succeeds, resume or
// discard must follow.
func (m *Machine) capture(ctx context.Context) (*capture, error) {
	return m.captureBy(ctx, (*capture).take)
}

func (c *capture) take(ctx context.Context) (err error) {
	c.Capture, err = c.machine.vmm.Capture(ctx)
	return err
}

func (m *Machine) captureBy(ctx context.Context, take func(*capture, context.Context) error) (*capture, error) {
	c := &capture{machine: m}
	m.pool.waits.guest.time(func() { c.unfrozen = m.Ask(ctx, freezeTime, m.client.Freeze) != nil })
	err := m.Ask(ctx, restoreTime, func(ctx context.Context) error { return take(c, ctx) })
	if err == nil {
		c.Stale = c.Stale || c.fileHoldsMuchFreed()
		c.overlay, err = m.disk.Seal()
	} else {
		c.LinkLost = true // nothing says that it is not
	}
	if err != nil {
		c.resume(ctx)
		return nil, err
	}
	return c, nil
}

// resume lets the captured machine go on. One that cannot is ended, and its
// owner learns of that as of any crash.
func (c *capture) resume(ctx context.Context) {
	m := c.machine
	if c.serve != nil {
		c.serve(m.disk)
	}
	err := m.Ask(ctx, answerTime, m.vmm.Resume)
	if err == nil && c.LinkLost {
		err = m.connect(ctx, restoreTime)
	}
	if err != nil {
		m.pool.config.Log.Error("a machine did not go on after a capture", "error", err)
		m.vmm.Kill()
		return
	}
	c.thaw(ctx, m)
}

func (c *capture) thaw(ctx context.Context, m *Machine) {
	if c.unfrozen {
		return // a late freeze undoes itself
	}
	if err := m.Ask(ctx, answerTime, m.client.Thaw); err != nil {
		m.pool.config.Log.Warn("a guest did not confirm its thaw", "error", err)
	}
}

// copyMemory reports whether the changed pages now no longer depend on the
// machine staying paused.
func (c *capture) copyMemory() bool {
	copied := pageCopy{extents: c.Changed}
	var size int64
	for _, extent := range c.Changed {
		copied.starts = append(copied.starts, size)
		size += extent.Length
	}
	if c.Stale || size > copyLimit {
		return false
	}
	copied.data = make([]byte, size)
	for i, extent := range c.Changed {
		if _, err := c.Memory.ReadAt(copied.data[copied.starts[i]:][:extent.Length], extent.Offset); err != nil {
			return false // storing from the paused machine will say why
		}
	}
	c.Memory = copied
	return true
}

// A pageCopy holds sorted extents of memory, back to back.
type pageCopy struct {
	extents []vmm.Extent
	starts  []int64
	data    []byte
}

func (c pageCopy) ReadAt(p []byte, off int64) (int, error) {
	i := sort.Search(len(c.extents), func(i int) bool { return c.extents[i].Offset > off }) - 1
	if i < 0 || off+int64(len(p)) > c.extents[i].Offset+c.extents[i].Length {
		return 0, io.ErrUnexpectedEOF
	}
	return copy(p, c.data[c.starts[i]+off-c.extents[i].Offset:]), nil
}

// store writes the machine's three trees.
func (c *capture) store(tx *cas.Tx) (Snapshot, error) {
	m := c.machine
	if m.DiskOnly() {
		disk, err := m.disk.WriteSealed(tx)
		snap := DiskSnapshot(m.shape, disk, c.unfrozen)
		snap.Platform = m.Platform()
		return snap, err
	}
	size := int64(len(c.State))
	disk, diskErr := WriteDisk(tx, m.disk)
	memory, memoryErr := c.writeMemory(tx)
	state, stateErr := tx.WriteTree(cas.Empty(0), size, bytes.NewReader(c.State), []cas.Extent{{Length: size}})
	for _, err := range []error{memoryErr, diskErr, stateErr} {
		if err != nil {
			return Snapshot{}, err
		}
	}
	pid1 := m.client.Init()
	return Snapshot{Format: Format, Shape: m.shape, Platform: m.backend.Platform(),
		Kernel: pid1.Kernel, Init: pid1.Version, Unfrozen: c.unfrozen,
		Trees: map[string]cas.Root{MemoryTree: memory, DiskTree: disk, StateTree: state}}, nil
}

// stored makes the durable snapshot what the next capture builds on.
func (c *capture) stored(snap Snapshot) error {
	m := c.machine
	if m.DiskOnly() {
		return m.disk.Rebase(snap.Trees[DiskTree], c.overlay)
	}
	previous := m.memory
	m.memory = m.pool.config.Store.OpenTree(snap.Trees[MemoryTree])
	return errors.Join(previous.Close(), m.vmm.Stored(), m.disk.Rebase(snap.Trees[DiskTree], c.overlay))
}
