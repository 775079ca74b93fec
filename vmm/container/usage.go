package container

import "harness/vmm"

// Usage implements vmm.Meter.
func (m *machine) Usage() (vmm.Usage, error) { return m.cgroups.Usage() }
