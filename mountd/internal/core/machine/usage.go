package machine

import (
	"io"
	"syscall"

	"harness/fs"
	"harness/vmm"
)

// Usage may be called at any time. It fails once the machine has ended.
func (m *Machine) Usage() (vmm.Usage, error) {
	meter, ok := m.vmm.(vmm.Meter)
	if !ok {
		return vmm.Usage{}, fs.Errorf(syscall.ENOTSUP, "%s does not measure its machines", m.Platform().VMM)
	}
	return meter.Usage()
}

// Disk returns what the guest is writing to, and its size. It may be called at any
// time, and reading fails once that disk is closed.
func (m *Machine) Disk() (io.ReaderAt, int64) { return m.disk, m.disk.Size() }
