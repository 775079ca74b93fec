package qemu

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"harness/vmm"
	"harness/vmm/internal/pages"
)

const (
	// staleBytes of private memory take tens of milliseconds to hash. A new VMM
	// costs a few hundred, once, mostly in translating the guest's code again.
	staleBytes = 64 << 20
	// Less adds up too. Once captures have hashed wasteLimit in vain, beyond the
	// usualBytes that any VMM soon has, they have cost as much as a new one.
	usualBytes = 8 << 20
	wasteLimit = 1 << 30
	// batchPages are read with one system call, and hashed while still cached.
	batchPages = 64
)

// A memory is the guest's RAM inside a VMM process.
//
// A page is private from its first write until the guest gives it back, when it
// is the file's again. So the private pages are all that differ from the file.
// Their hashes tell which changed since the last capture.
type memory struct {
	pid  int
	size int64
	base uintptr // set by locate
	seed maphash.Seed
	// used holds each page that has been given back, or seen to be private.
	used *pages.Set

	mu sync.Mutex
	// Hashes by offset. A page that has none counts as changed.
	atStored, atCapture map[int64]uint64
	wasted              int64
}

func newMemory(pid int, size int64, givenBack *pages.Set) *memory {
	// The seed is secret, so a guest can't aim for a collision.
	return &memory{pid: pid, size: size, seed: maphash.MakeSeed(), used: givenBack}
}

func (m *memory) locate() (err error) {
	if m.base == 0 {
		m.base, err = findMapping(m.pid, m.size)
	}
	return err
}

// findMapping returns the address of a process's private file mapping of that size.
func findMapping(pid int, size int64) (uintptr, error) {
	mappings, err := pages.FileMappings(pid)
	for _, m := range mappings {
		if m.Extent == (vmm.Extent{Length: size}) {
			return m.Address, nil
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("the memory file is not mapped: %w", syscall.ESRCH))
}

// capture describes the memory of a paused machine.
func (m *memory) capture() (vmm.Capture, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.locate(); err != nil {
		return vmm.Capture{}, err
	}
	private, err := pages.Private(m.pid, m.base, m.size)
	if err != nil {
		return vmm.Capture{}, err
	}
	m.used.Add(private...)
	c := vmm.Capture{Memory: m, Reverted: pages.Without(m.used.Extents(), private)}
	c.Changed, c.Stale, err = m.changed(private)
	return c, err
}

// changed lists the private pages that may differ from the stored capture.
func (m *memory) changed(private []vmm.Extent) (changed []vmm.Extent, stale bool, err error) {
	var offsets []int64
	for _, extent := range private {
		if int64(len(offsets))*vmm.PageSize+extent.Length > staleBytes {
			m.atCapture = map[int64]uint64{}
			return private, true, nil
		}
		for offset := extent.Offset; offset < extent.Offset+extent.Length; offset += vmm.PageSize {
			offsets = append(offsets, offset)
		}
	}
	hashes, err := m.hash(offsets)
	if err != nil {
		return nil, false, err
	}
	var unchanged int64
	m.atCapture = make(map[int64]uint64, len(offsets))
	for i, offset := range offsets {
		m.atCapture[offset] = hashes[i]
		if old, known := m.atStored[offset]; !known || old != hashes[i] {
			changed = pages.Extend(changed, offset, vmm.PageSize)
		} else {
			unchanged += vmm.PageSize
		}
	}
	m.wasted += max(0, unchanged-usualBytes)
	return changed, m.wasted > wasteLimit, nil
}

func (m *memory) forgetCapture() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.atCapture = nil
}

func (m *memory) stored() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.atCapture != nil {
		m.atStored = m.atCapture
	}
}

func (m *memory) hash(offsets []int64) ([]uint64, error) {
	hashes := make([]uint64, len(offsets))
	workers := min(runtime.NumCPU(), 4)
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			buffer := make([]byte, batchPages*vmm.PageSize)
			for first := worker * batchPages; first < len(offsets); first += workers * batchPages {
				batch := offsets[first:min(first+batchPages, len(offsets))]
				var extents []vmm.Extent
				for _, offset := range batch {
					extents = pages.Extend(extents, offset, vmm.PageSize)
				}
				if err := m.gather(buffer[:len(batch)*vmm.PageSize], extents); err != nil {
					return err
				}
				for i := range batch {
					hashes[first+i] = maphash.Bytes(m.seed, buffer[i*vmm.PageSize:][:vmm.PageSize])
				}
			}
			return nil
		})
	}
	return hashes, group.Wait()
}

func (m *memory) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, syscall.EINVAL
	}
	n := max(0, min(int64(len(p)), m.size-offset))
	// One call moves less than 2 GiB.
	const most = 1 << 30
	for done := int64(0); done < n; done += most {
		length := min(most, n-done)
		if err := m.gather(p[done:][:length], []vmm.Extent{{Offset: offset + done, Length: length}}); err != nil {
			return int(done), err
		}
	}
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return len(p), nil
}

// gather fills p with the extents, end to end.
func (m *memory) gather(p []byte, extents []vmm.Extent) error {
	remote := make([]unix.RemoteIovec, len(extents))
	for i, extent := range extents {
		remote[i] = unix.RemoteIovec{Base: m.base + uintptr(extent.Offset), Len: int(extent.Length)}
	}
	n, err := unix.ProcessVMReadv(m.pid, []unix.Iovec{{Base: &p[0], Len: uint64(len(p))}}, remote, 0)
	if err == nil && n < len(p) {
		err = syscall.EIO
	}
	return os.NewSyscallError("process_vm_readv", err)
}
