package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"harness/cas"
	"harness/guest"
	"harness/vmm"
)

// A StartError is that of a machine whose guest never came up. Its Output may say why.
type StartError struct {
	error
	Machine *Machine
}

func (e StartError) Unwrap() error { return e.error }

// launch starts a VMM on a memory tree and a disk. It has no link yet.
func (p *Pool) launch(backend vmm.Backend, shape Shape, memory cas.Root, disk *cas.View,
	start func(vmm.Spec) (vmm.Machine, error)) (*Machine, error) {
	dir, err := os.MkdirTemp(p.config.Scratch, "vm")
	if err != nil {
		return nil, err
	}
	spec := vmm.Spec{Dir: dir, Shared: filepath.Join(p.config.Scratch, "shared"), CPUs: shape.CPUs, MemorySize: shape.Memory}
	release, err := p.config.Files.Serve(&spec, memory, disk)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	store := p.config.Store
	m := &Machine{pool: p, backend: backend, shape: shape, disk: disk,
		file: store.OpenTree(memory), near: store.OpenTree(memory), memory: store.OpenTree(memory)}
	spec.Content = m.file
	m.discard = sync.OnceFunc(func() {
		m.unmount()
		// Releasing comes first, as it ends any write that waits for space.
		release()
		if m.vmm != nil {
			m.vmm.Kill()
		}
		m.dismissStandby()
		_, _, _ = m.memory.Close(), m.near.Close(), m.file.Close()
		_ = os.RemoveAll(dir)
	})
	started, err := start(spec)
	if err != nil {
		m.discard()
		return nil, err
	}
	m.vmm = started
	return m, nil
}

// Boot starts a machine from its disk alone, and connects to it.
// Under emulation it is tried again if it ends: init gives up on a boot in
// which a busy host has spoilt the kernel's timer.
func (p *Pool) Boot(backend vmm.Backend, shape Shape, disk *cas.View) (*Machine, error) {
	const emulatedTries = 4
	for try := 1; ; try++ {
		m, err := p.bootOnce(backend, shape, disk)
		failed, ok := errors.AsType[StartError](err)
		if !ok || failed.Machine.vmm.Err() == nil || backend.Platform().Accel != vmm.Emulated || try == emulatedTries {
			return m, err
		}
		p.config.Log.Warn("booting again", "error", err)
	}
}

func (p *Pool) bootOnce(backend vmm.Backend, shape Shape, disk *cas.View) (*Machine, error) {
	kernel, _, err := p.config.Images.Kernel(p.ctx)
	if err != nil {
		return nil, err
	}
	m, err := p.launch(backend, shape, cas.Empty(shape.Memory), disk, func(spec vmm.Spec) (vmm.Machine, error) {
		ctx, cancel := context.WithTimeout(p.ctx, restoreTime)
		defer cancel()
		return backend.Boot(ctx, spec, kernel)
	})
	if err != nil {
		return nil, err
	}
	if err := m.connect(p.ctx, bootTime); err != nil {
		m.discard()
		return nil, StartError{err, m}
	}
	return m, nil
}

// A Restoring says what to restore, and where.
type Restoring struct {
	Backend  vmm.Backend
	Snapshot Snapshot
	Disk     *cas.View
	// Link is what SaveAndEnd left suspended, or nil for a new link.
	Link *guest.Client
	// Stage is used if it suits. It may be nil.
	Stage *Stage
}

// Restore starts a machine from a snapshot, and connects to it. Its guest stays
// frozen until Wake.
func (p *Pool) Restore(ctx context.Context, r Restoring) (m *Machine, err error) {
	m, err = r.Stage.run(ctx, r)
	p.warnIf(err, "restoring in a VMM that was started ahead failed")
	if m == nil {
		if m, err = p.load(ctx, r.Backend, r.Snapshot, r.Disk); err != nil {
			return nil, err
		}
	}
	m.client = r.Link
	defer p.waits.guest.since(time.Now())
	if err := m.connect(ctx, restoreTime); err != nil {
		m.End()
		return nil, StartError{err, m}
	}
	r.Stage.renew(m)
	return m, nil
}

// load starts a VMM on a snapshot. Its guest is frozen and not connected.
func (p *Pool) load(ctx context.Context, backend vmm.Backend, snap Snapshot, disk *cas.View) (*Machine, error) {
	state, err := snap.readState(p.config.Store)
	if err != nil {
		return nil, err
	}
	return p.launch(backend, snap.Shape, snap.Trees[MemoryTree], disk, func(spec vmm.Spec) (vmm.Machine, error) {
		ctx, cancel := context.WithTimeout(ctx, restoreTime)
		defer cancel()
		defer p.waits.awaitedStart(time.Now())
		return backend.Restore(ctx, spec, state)
	})
}
