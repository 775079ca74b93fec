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
	"syscall"

	"harness/vmm"
	"harness/vmm/internal/host"
	"harness/vmm/internal/rebuild"
	"harness/vmm/internal/supervisor"
)

// layout counts the changes to what a checkpoint expects around it: the bundle's
// mounts, init's descriptors, and the format of the state.
const layout = 1

// A Config chooses a runsc.
type Config struct {
	Runsc string // by name or path
}

type backend struct {
	rebuild.Copier
	runsc    program
	platform vmm.Platform
	cgroups  supervisor.Cgroups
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
	return &backend{Copier: copier, runsc: runsc, cgroups: cgroups, platform: vmm.Platform{
		VMM: driverName, Version: runsc.version, Accel: vmm.Native, Layout: layout, CPU: machine.CPU, HostKernel: machine.Kernel}}, nil
}

func (b *backend) Platform() vmm.Platform { return b.platform }

func (b *backend) Boot(context.Context, vmm.Spec, vmm.Kernel) (vmm.Machine, error) {
	return nil, fmt.Errorf("init does not run under gVisor yet: %w", syscall.ENOTSUP)
}

func (b *backend) Restore(ctx context.Context, spec vmm.Spec, _ []byte) (vmm.Machine, error) {
	return b.Boot(ctx, spec, vmm.Kernel{})
}
