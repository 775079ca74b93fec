package qemu

import (
	"hash/maphash"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"harness/vmm"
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
// A page stays private once written, so the private pages are all that changed
// since the VMM started. Their hashes tell which changed since the last capture.
type memory struct {
	pid  int
	size int64
	base uintptr // set by locate
	seed maphash.Seed

	mu sync.Mutex
	// Hashes by offset. A page that has none counts as changed.
	atStored, atCapture map[int64]uint64
	wasted              int64
}

func newMemory(pid int, size int64) *memory {
	// The seed is secret, so a guest can't aim for a collision.
	return &memory{pid: pid, size: size, seed: maphash.MakeSeed()}
}

func (m *memory) locate() (err error) {
	if m.base == 0 {
		m.base, err = findMapping(m.pid, m.size)
	}
	return err
}

// capture lists the pages that may differ from the stored capture. The machine is paused.
func (m *memory) capture() (changed []vmm.Extent, stale bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.locate(); err != nil {
		return nil, false, err
	}
	private, err := privatePages(m.pid, m.base, m.size)
	if err != nil {
		return nil, false, err
	}
	var pages []int64
	for _, extent := range private {
		if int64(len(pages))*vmm.PageSize+extent.Length > staleBytes {
			m.atCapture = map[int64]uint64{}
			return private, true, nil
		}
		for offset := extent.Offset; offset < extent.Offset+extent.Length; offset += vmm.PageSize {
			pages = append(pages, offset)
		}
	}
	hashes, err := m.hash(pages)
	if err != nil {
		return nil, false, err
	}
	var unchanged int64
	m.atCapture = make(map[int64]uint64, len(pages))
	for i, offset := range pages {
		m.atCapture[offset] = hashes[i]
		if old, known := m.atStored[offset]; !known || old != hashes[i] {
			changed = extend(changed, offset, vmm.PageSize)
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

func (m *memory) hash(pages []int64) ([]uint64, error) {
	hashes := make([]uint64, len(pages))
	workers := min(runtime.NumCPU(), 4)
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			buffer := make([]byte, batchPages*vmm.PageSize)
			for first := worker * batchPages; first < len(pages); first += workers * batchPages {
				batch := pages[first:min(first+batchPages, len(pages))]
				var extents []vmm.Extent
				for _, offset := range batch {
					extents = extend(extents, offset, vmm.PageSize)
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

// extend adds a range that lies after all of extents, merging it if they touch.
func extend(extents []vmm.Extent, offset, length int64) []vmm.Extent {
	if last := len(extents) - 1; last >= 0 && extents[last].Offset+extents[last].Length == offset {
		extents[last].Length += length
		return extents
	}
	return append(extents, vmm.Extent{Offset: offset, Length: length})
}
