package sandbox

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

// A capture is one instant of a vm, on its way to the store.
type capture struct {
	vmm.Capture
	vm       *vm
	unfrozen bool
	overlay  uint64 // the first that holds only later writes

	addHostFiles func(*cas.Tx, *snapshot) error
}

// capture freezes the guest and pauses its machine. If it succeeds, resume or
// discard must follow.
func (v *vm) capture(ctx context.Context) (*capture, error) {
	c := &capture{vm: v}
	c.unfrozen = v.ask(ctx, freezeTime, v.client.Freeze) != nil
	err := v.ask(ctx, restoreTime, func(ctx context.Context) (err error) {
		c.Capture, err = v.machine.Capture(ctx)
		return err
	})
	if err == nil {
		c.overlay, err = v.disk.Seal()
	} else {
		c.LinkLost = true // nothing says that it is not
	}
	if err != nil {
		c.resume(ctx)
		return nil, err
	}
	return c, nil
}

// sealDisk seals the overlay while the guest's filesystem is frozen, and returns
// the number of the next. A VM need not pause for that, as its freeze has
// flushed the disk. A container's filesystem is frozen by its back end.
func (v *vm) sealDisk(ctx context.Context) (next uint64, unfrozen bool, err error) {
	if v.diskOnly() {
		c, err := v.capture(ctx)
		if err != nil {
			return 0, false, err
		}
		c.resume(ctx)
		return c.overlay, c.unfrozen, nil
	}
	c := capture{unfrozen: v.ask(ctx, freezeTime, v.client.Freeze) != nil}
	defer c.thaw(ctx, v)
	next, err = v.disk.Seal()
	return next, c.unfrozen, err
}

// resume lets the captured machine go on. One that cannot is ended, and its
// sandbox learns of that as of any crash.
func (c *capture) resume(ctx context.Context) {
	v := c.vm
	err := v.ask(ctx, answerTime, v.machine.Resume)
	if err == nil && c.LinkLost {
		err = v.connect(ctx, restoreTime)
	}
	if err != nil {
		v.host.Log.Error("a machine did not go on after a capture", "error", err)
		v.machine.Kill()
		return
	}
	c.thaw(ctx, v)
}

func (c *capture) thaw(ctx context.Context, v *vm) {
	if c.unfrozen {
		return // a late freeze undoes itself
	}
	if err := v.ask(ctx, answerTime, v.client.Thaw); err != nil {
		v.host.Log.Warn("a guest did not confirm its thaw", "error", err)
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
func (c *capture) store(tx *cas.Tx) (snapshot, error) {
	v := c.vm
	if v.diskOnly() {
		return c.storeDisk(tx)
	}
	changed := make([]cas.Extent, len(c.Changed))
	for i, extent := range c.Changed {
		changed[i] = cas.Extent(extent)
	}
	size := int64(len(c.State))
	disk, diskErr := v.disk.WriteSealed(tx)
	memory, memoryErr := tx.WriteTree(v.memory.Root(), v.shape.Memory, c.Memory, changed)
	state, stateErr := tx.WriteTree(cas.Empty(0), size, bytes.NewReader(c.State), []cas.Extent{{Length: size}})
	for _, err := range []error{memoryErr, diskErr, stateErr} {
		if err != nil {
			return snapshot{}, err
		}
	}
	pid1 := v.client.Init()
	return snapshot{Format: format, Shape: v.shape, Platform: v.backend.Platform(),
		Kernel: pid1.Kernel, Init: pid1.Version, Unfrozen: c.unfrozen,
		Trees: map[string]cas.Root{MemoryTree: memory, DiskTree: disk, StateTree: state}}, nil
}

// stored makes the durable snapshot what the next capture builds on.
func (c *capture) stored(snap snapshot) error {
	v := c.vm
	if v.diskOnly() {
		return v.disk.Rebase(snap.Trees[DiskTree], c.overlay)
	}
	previous := v.memory
	v.memory = v.host.Store.OpenTree(snap.Trees[MemoryTree])
	return errors.Join(previous.Close(), v.machine.Stored(), v.disk.Rebase(snap.Trees[DiskTree], c.overlay))
}
