// Package qemu runs machines on QEMU's microvm, emulated or on KVM. It needs
// QEMU 7.2 or later.
//
// QEMU maps the memory file privately, so the pages that the guest has written
// are exactly those of the mapping that no longer belong to the file. A capture
// reads them from outside the process, and asks QEMU for the devices alone.
package qemu

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"harness/vmm"
	"harness/vmm/internal/host"
)

const (
	defaultBinary = "qemu-system-x86_64"
	remedy        = "install QEMU 7.2 or later (apt-get install qemu-system-x86)"
)

// A Config chooses a QEMU and how it runs guests.
type Config struct {
	Binary string // "" looks on PATH
	KVM    bool   // else the CPU is emulated
}

type backend struct {
	binary   string
	version  version
	kvm      bool
	host     host.Info
	firmware []string
	// overcommit lets a guest be larger than the host's free memory.
	overcommit bool
}

// New checks that QEMU can be run. Only a boot shows whether KVM works.
func New(ctx context.Context, config Config) (vmm.Backend, error) {
	name := cmp.Or(config.Binary, defaultBinary)
	binary, err := exec.LookPath(name)
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err != nil {
		return nil, fmt.Errorf("%s was not found; %s: %w", name, remedy, syscall.ENOENT)
	}
	b := &backend{binary: binary, kvm: config.KVM, overcommit: mayOvercommit()}
	if b.version, err = askVersion(ctx, binary); err != nil {
		return nil, err
	}
	if b.firmware, err = askFirmware(ctx, binary); err != nil {
		return nil, err
	}
	readHost := host.Read
	if config.KVM {
		device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
		if err != nil {
			return nil, fmt.Errorf("KVM is not available; enable virtualisation and join the kvm group: %w", err)
		}
		device.Close()
		readHost = host.ReadKVM
	}
	if b.host, err = readHost(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *backend) Platform() vmm.Platform {
	p := vmm.Platform{VMM: driverName, Version: b.version.String(), Accel: vmm.Emulated, Layout: layout, CPU: emulatedCPUName, HostKernel: b.host.Kernel}
	if b.kvm {
		p.Accel, p.CPU, p.Features = vmm.KVM, b.host.CPU, b.host.Features
	}
	return p
}

func (b *backend) Boot(ctx context.Context, spec vmm.Spec, kernel vmm.Kernel) (vmm.Machine, error) {
	command := b.command(spec)
	command.ReadOnly[kernelFile], command.ReadOnly[initrdFile] = kernel.Image, kernel.Initrd
	command.Args = append(command.Args, "-kernel", kernelFile, "-initrd", initrdFile, "-append", b.kernelCommandLine())
	m, err := start(ctx, command)
	if err != nil {
		return nil, err
	}
	if !b.kvm {
		go m.watchTimer()
	}
	return m, nil
}

func (b *backend) Restore(ctx context.Context, spec vmm.Spec, state []byte) (vmm.Machine, error) {
	m, err := b.Stage(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := m.Run(ctx, state, nil, nil); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}
