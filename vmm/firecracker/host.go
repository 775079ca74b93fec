package firecracker

import (
	"harness/vmm"
	"harness/vmm/internal/host"
)

// layout changes when a snapshot's devices or their names do.
// Layout 2 added the balloon. A snapshot brings its own devices, so each earlier one loads.
const layout = 2

// There is no CPU template, so guests see the host's model and features. A
// snapshot holds KVM's own structures, whose meaning may change with the kernel.
func hostPlatform(version string) (vmm.Platform, error) {
	info, err := host.ReadKVM()
	return vmm.Platform{VMM: driverName, Version: version, Accel: vmm.KVM, Layout: layout, CPU: info.CPU, Features: info.Features,
		HostKernel: info.Kernel, KernelSeries: info.KernelSeries()}, err
}
