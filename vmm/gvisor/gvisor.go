// Package gvisor runs a machine's init and disk under runsc, gVisor's kernel in
// user space. It needs root, and no KVM.
//
// The supervisor and the disk are a container's, so the back end is a vmm.Mounter.
// A capture is a checkpoint: its pages become the machine's memory, and the rest
// its device state.
package gvisor

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/vmm"
	"harness/vmm/internal/host"
	"harness/vmm/internal/rebuild"
	"harness/vmm/internal/supervisor"
)

// layout counts the changes to what a checkpoint expects around it: the bundle's
// mounts, init's descriptors, and the format of the state.
const layout = 1

const (
	// overhead is the memory that gVisor's own processes may use, beside the guest's.
	overhead = 128 << 20
	// lentCPUs are added while gVisor starts or writes a checkpoint, which it does on several.
	lentCPUs = 2
	// cacheLife is how long a checkpoint stays in memory for another restore.
	cacheLife = 30 * time.Second
	// cacheShare divides the host's memory, to bound all such checkpoints.
	cacheShare = 16
)

// A Config chooses a runsc.
type Config struct {
	Runsc string // by name or path
	// NoCache has every restore read the memory that it is given.
	NoCache bool
}

type backend struct {
	rebuild.Copier
	runsc    program
	platform vmm.Platform
	cgroups  supervisor.Cgroups
	prints   fingerprinter
	cache    *cache
}

var _ vmm.Mounter = (*backend)(nil)

// New checks that the host has what gVisor needs. Only a boot shows that it allows it.
func New(ctx context.Context, config Config) (vmm.Backend, error) {
	copier, err := rebuild.New()
	if err != nil {
		return nil, err
	}
	runsc, err := examine(ctx, config.Runsc)
	if err != nil {
		return nil, err
	}
	machine, err := host.Read()
	if err != nil {
		return nil, err
	}
	cgroups, err := supervisor.FindCgroups()
	if err != nil {
		return nil, err
	}
	cgroups.Sweep()
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // fails only for a bad pointer
	kept := &cache{life: cacheLife, limit: int64(system.Totalram) * int64(system.Unit) / cacheShare, entries: map[cacheKey]*entry{}}
	if config.NoCache {
		kept.life = 0
	}
	return &backend{Copier: copier, runsc: runsc, cgroups: cgroups, prints: newFingerprinter(), cache: kept, platform: vmm.Platform{
		VMM: driverName, Version: runsc.version, Accel: vmm.Native, Layout: layout, CPU: machine.CPU, HostKernel: machine.Kernel}}, nil
}

func (b *backend) Platform() vmm.Platform { return b.platform }

// Boot takes only init from the kernel's files.
func (b *backend) Boot(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Machine, error) {
	plan, err := b.plan(spec)
	if err != nil {
		return nil, err
	}
	if plan.Initrd, err = filepath.Abs(kernel.Initrd); err != nil {
		return nil, err
	}
	m, err := b.start(ctx, spec, plan)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Restore reads all of the guest's pages before it returns.
func (b *backend) Restore(ctx context.Context, spec vmm.Spec, saved []byte) (vmm.Machine, error) {
	plan, err := b.plan(spec)
	if err != nil {
		return nil, err
	}
	from, err := b.cache.use(saved, spec.Memory, func(c *checkpoint) error {
		s, err := decodeState(saved, spec.MemorySize)
		if err != nil {
			return err
		}
		return c.assemble(b.prints, s, spec.Content)
	})
	if err != nil {
		return nil, err
	}
	defer b.cache.release(from)
	// A commit from elsewhere could pair a cached state with a smaller memory.
	if len(from.slots) > 0 && int64(slices.Max(from.slots)) >= spec.MemorySize/vmm.PageSize {
		return nil, errBadState()
	}
	plan.Runsc.Restore = true
	m, err := b.start(ctx, spec, plan, from.files[:]...)
	if err != nil {
		return nil, err
	}
	m.stored = from.placement
	return m, nil
}

func (b *backend) plan(spec vmm.Spec) (supervisor.Plan, error) {
	if spec.CPUs < 1 || spec.MemorySize < vmm.PageSize {
		return supervisor.Plan{}, fmt.Errorf("a machine needs a CPU and some memory: %w", syscall.EINVAL)
	}
	disk, err := filepath.Abs(spec.Disk)
	return supervisor.Plan{Runtime: b.runsc.path, Runsc: &supervisor.Runsc{Flags: b.runsc.flags, CPUs: spec.CPUs, Memory: spec.MemorySize},
		Disk: disk, CPUs: spec.CPUs + lentCPUs, Memory: spec.MemorySize + overhead, Cgroups: b.cgroups.NewChild()}, err
}
