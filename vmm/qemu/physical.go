package qemu

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/vmm/internal/pages"
)

// The machine has no RAM between these physical addresses.
const gapStart, gapEnd = 3 << 30, 4 << 30

// physical is the guest's RAM by physical address, for the link. It reaches only
// pages that the guest has written in this VMM. Any other would be read from the
// memory file, and the process that serves that must never wait for itself.
type physical struct {
	pid     int
	size    int64
	base    uintptr
	pagemap *os.File
}

func openPhysical(pid int, size int64) (*physical, error) {
	base, err := findMapping(pid, size)
	if err != nil {
		return nil, err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err != nil {
		return nil, err
	}
	return &physical{pid: pid, size: size, base: base, pagemap: pagemap}, nil
}

type transferCall func(pid int, local []unix.Iovec, remote []unix.RemoteIovec, flags uint) (int, error)

// transfer moves all of p or fails. The pagemap is that of the process that was
// opened, so it fails too if another has since got its ID.
func (m *physical) transfer(call transferCall, p []byte, address int64) (int, error) {
	offset, ok := ramOffset(address, int64(len(p)), m.size)
	if !ok || !pages.AllPrivate(m.pagemap, m.base+uintptr(offset), int64(len(p))) {
		return 0, syscall.EFAULT
	}
	n, err := call(m.pid, []unix.Iovec{{Base: &p[0], Len: uint64(len(p))}}, []unix.RemoteIovec{{Base: m.base + uintptr(offset), Len: len(p)}}, 0)
	if err != nil || n < len(p) {
		return 0, syscall.EFAULT
	}
	return n, nil
}

// ramOffset finds a range of physical addresses in a memory of that size.
func ramOffset(address, length, size int64) (offset int64, ok bool) {
	if address >= gapEnd {
		offset = address - (gapEnd - gapStart)
	} else {
		offset, size = address, min(size, gapStart)
	}
	return offset, offset >= 0 && length > 0 && length <= size-offset
}
