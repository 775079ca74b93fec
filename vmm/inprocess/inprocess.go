// Package inprocess is a back end for tests. Its machines are goroutines that
// run a simulated guest, so they need no VM, no mount and no privilege. It
// passes the same conformance suite as the real back ends.
//
// A test can hold any step of a machine or make it fail, and can crash or hang
// a machine. Everything here may run in a testing/synctest bubble. No shipped
// program imports this package.
package inprocess

import (
	"context"
	"errors"
	"slices"
	"sync"

	"harness/fs"
	"harness/guest/simulated"
	"harness/vmm"
)

// An Opener opens a path of a vmm.Spec. It takes the place of a mount.
type Opener func(path string) (fs.Handle, error)

// A Backend is a vmm.Backend that knows its machines.
type Backend struct {
	open Opener

	mu       sync.Mutex
	machines []*Machine
	traps    map[Step][]*Trap
	captures Captures
	peak     int64
}

// Captures says how captures behave, where real VMMs differ.
type Captures struct {
	Stale    bool // each advises going on in a new VMM
	LinkLost bool // each breaks the link's connection
}

// New returns a back end whose machines open their files with open.
func New(open Opener) *Backend { return &Backend{open: open, traps: map[Step][]*Trap{}} }

// Platform implements vmm.Backend.
func (*Backend) Platform() vmm.Platform {
	return vmm.Platform{VMM: "inprocess", Version: "1", Accel: "none", Layout: 1, CPU: "simulated"}
}

// Boot implements vmm.Backend. The guest needs no kernel.
func (b *Backend) Boot(ctx context.Context, spec vmm.Spec, _ vmm.Kernel) (vmm.Machine, error) {
	return b.start(ctx, Boot, spec, simulated.Boot)
}

// Restore implements vmm.Backend.
func (b *Backend) Restore(ctx context.Context, spec vmm.Spec, state []byte) (vmm.Machine, error) {
	return b.start(ctx, Restore, spec, func(hardware simulated.Hardware) (*simulated.Guest, error) {
		return simulated.Restore(hardware, state)
	})
}

func (b *Backend) start(ctx context.Context, step Step, spec vmm.Spec, load func(simulated.Hardware) (*simulated.Guest, error)) (vmm.Machine, error) {
	if err := b.pass(ctx, step); err != nil {
		return nil, err
	}
	m, err := newMachine(b, spec)
	if err != nil {
		return nil, err
	}
	m.guest, err = load(simulated.Hardware{CPUs: spec.CPUs, Memory: m.memory, Disk: m.disk})
	if err != nil {
		return nil, errors.Join(err, m.closeFiles())
	}
	b.add(m)
	return m, nil
}

func (b *Backend) add(m *Machine) {
	b.mu.Lock()
	b.machines = append(b.machines, m)
	b.mu.Unlock()
	b.notePeak()
	go m.run()
}

func (b *Backend) forget(m *Machine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.machines = slices.DeleteFunc(b.machines, func(other *Machine) bool { return other == m })
}

// Machines returns those that have not ended, oldest first.
func (b *Backend) Machines() []*Machine {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.machines)
}

// SetCaptures applies to every later capture.
func (b *Backend) SetCaptures(captures Captures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.captures = captures
}

// PeakMemory is the most memory that machines have had at once, leaving out the paused.
func (b *Backend) PeakMemory() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peak
}

func (b *Backend) notePeak() {
	b.mu.Lock()
	defer b.mu.Unlock()
	var total int64
	for _, m := range b.machines {
		if !m.paused.Load() {
			total += m.spec.MemorySize
		}
	}
	b.peak = max(b.peak, total)
}
