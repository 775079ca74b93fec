package sandbox

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/guest"
	"harness/vmm"
)

// How long a guest may take, on a busy host and under emulation.
const (
	bootTime     = 5 * time.Minute
	restoreTime  = 2 * time.Minute
	freezeTime   = 15 * time.Second
	answerTime   = time.Minute
	shutdownTime = time.Minute
)

// A vm is one VMM process with its files, and the link to its guest.
type vm struct {
	host    *Host
	backend vmm.Backend
	machine vmm.Machine
	client  *guest.Client
	shape   Shape
	disk    *cas.View
	near    *cas.Tree // the memory that it maps, or that a later fork of it does
	memory  *cas.Tree // what the next capture's changes apply to
	discard func()    // ends the VMM and frees all the rest; may be repeated
}

// launch starts a VMM on a memory tree and a disk. It has no link yet.
func (h *Host) launch(backend vmm.Backend, shape Shape, memory cas.Root, disk *cas.View,
	start func(vmm.Spec) (vmm.Machine, error)) (*vm, error) {
	dir, err := os.MkdirTemp(h.scratchDir(), "vm")
	if err != nil {
		return nil, err
	}
	spec := vmm.Spec{Dir: dir, CPUs: shape.CPUs, MemorySize: shape.Memory}
	release, err := h.Files.Serve(&spec, memory, disk)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	v := &vm{host: h, backend: backend, shape: shape, disk: disk, near: h.Store.OpenTree(memory), memory: h.Store.OpenTree(memory)}
	v.discard = sync.OnceFunc(func() {
		v.unmount()
		// Releasing comes first, as it ends any write that waits for space.
		release()
		if v.machine != nil {
			v.machine.Kill()
		}
		v.dismissStandby()
		_, _ = v.memory.Close(), v.near.Close()
		_ = os.RemoveAll(dir)
	})
	machine, err := start(spec)
	if err != nil {
		v.discard()
		return nil, err
	}
	v.machine = machine
	return v, nil
}

// boot starts a machine from its disk alone, and connects to it.
// Under emulation it is tried again if it ends: init gives up on a boot in
// which a busy host has spoilt the kernel's timer.
func (h *Host) boot(backend vmm.Backend, shape Shape, disk *cas.View) (*vm, error) {
	const emulatedTries = 4
	for try := 1; ; try++ {
		v, err := h.bootOnce(backend, shape, disk)
		failed, ok := errors.AsType[startError](err)
		if !ok || failed.machine.Err() == nil || backend.Platform().Accel != "tcg" || try == emulatedTries {
			return v, err
		}
		h.Log.Warn("booting again", "error", err)
	}
}

func (h *Host) bootOnce(backend vmm.Backend, shape Shape, disk *cas.View) (*vm, error) {
	kernel, _, err := h.Images.Kernel(h.ctx)
	if err != nil {
		return nil, err
	}
	v, err := h.launch(backend, shape, cas.Empty(shape.Memory), disk, func(spec vmm.Spec) (vmm.Machine, error) {
		ctx, cancel := context.WithTimeout(h.ctx, restoreTime)
		defer cancel()
		return backend.Boot(ctx, spec, kernel)
	})
	if err != nil {
		return nil, err
	}
	if err := v.connect(h.ctx, bootTime); err != nil {
		v.discard()
		return nil, startError{err, v.machine}
	}
	return v, nil
}

// restore starts a VMM on a snapshot. Its guest is frozen and not connected.
func (h *Host) restore(ctx context.Context, backend vmm.Backend, snap snapshot, disk *cas.View) (*vm, error) {
	state, err := h.readTree(snap.Trees[StateTree])
	if err != nil {
		return nil, err
	}
	return h.launch(backend, snap.Shape, snap.Trees[MemoryTree], disk, func(spec vmm.Spec) (vmm.Machine, error) {
		ctx, cancel := context.WithTimeout(ctx, restoreTime)
		defer cancel()
		return backend.Restore(ctx, spec, state)
	})
}

// connect continues the link in v.client, or starts anew if there is none.
func (v *vm) connect(ctx context.Context, limit time.Duration) error {
	return v.ask(ctx, limit, func(ctx context.Context) (err error) {
		if v.client != nil {
			return v.client.Continue(ctx, v.machine.Dial)
		}
		v.client, err = guest.Connect(ctx, v.machine.Dial)
		return err
	})
}

// wake puts the guest's clock, random pool and name right, and lets it run. It
// returns the jobs that the guest holds.
func (v *vm) wake(ctx context.Context, hostname string) (held []string, err error) {
	err = v.ask(ctx, restoreTime, func(ctx context.Context) (err error) {
		held, err = v.client.Wake(ctx, hostname)
		return err
	})
	return held, err
}

// ask makes a call that needs the guest, and gives up when the time is over or
// the VMM has ended.
func (v *vm) ask(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	go func() {
		select {
		case <-v.machine.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := call(ctx)
	switch {
	case err == nil:
		return nil
	case v.ended() && v.machine.Err() != nil:
		return fs.Errorf(syscall.EIO, "the machine ended: %w", v.machine.Err())
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fs.Errorf(syscall.ETIMEDOUT, "the guest did not answer within %s; if it has hung, check out a commit", limit)
	}
	return err
}

// end closes the link too.
func (v *vm) end() {
	if v.client != nil {
		_ = v.client.Close()
	}
	v.discard()
}

func (v *vm) ended() bool {
	select {
	case <-v.machine.Done():
		return true
	default:
		return false
	}
}
