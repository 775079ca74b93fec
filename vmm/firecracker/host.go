package firecracker

import (
	"harness/vmm"
	"harness/vmm/internal/host"
)

// layout changes when a snapshot's devices or their names do.
const layout = 1

// There is no CPU template, so guests see the host's model.
func hostPlatform(version string) (vmm.Platform, error) {
	info, err := host.Read()
	return vmm.Platform{VMM: driverName, Version: version, Accel: vmm.KVM, Layout: layout, CPU: info.CPU, HostKernel: info.Kernel}, err
}
