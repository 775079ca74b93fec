package inprocess

import (
	"maps"
	"slices"
	"sync"

	"harness/vmm"
)

// memory is a private mapping of the memory file: a page is copied when it is
// first written.
type memory struct {
	base file

	mu       sync.RWMutex
	private  map[int64][]byte // by offset
	unstored map[int64]int    // how many captures came before each page's last write
	captures int
}

func newMemory(base file) *memory {
	return &memory{base: base, private: map[int64][]byte{}, unstored: map[int64]int{}}
}

func (m *memory) Size() int64 { return m.base.Size() }

func (m *memory) ReadAt(p []byte, off int64) (n int, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for n < len(p) && err == nil {
		at := off + int64(n)
		within := at % vmm.PageSize
		part := p[n:min(len(p), n+int(vmm.PageSize-within))]
		if page := m.private[at-within]; page != nil {
			copy(part, page[within:])
		} else {
			_, err = m.base.ReadAt(part, at)
		}
		n += len(part)
	}
	return n, err
}

func (m *memory) WriteAt(p []byte, off int64) (n int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for n < len(p) {
		at := off + int64(n)
		start := at - at%vmm.PageSize
		if m.private[start] == nil {
			page := make([]byte, vmm.PageSize)
			if _, err := m.base.ReadAt(page, start); err != nil {
				return n, err
			}
			m.private[start] = page
		}
		n += copy(m.private[start][at-start:], p[n:])
		m.unstored[start] = m.captures
	}
	return n, nil
}

// changed begins a capture.
func (m *memory) changed() (extents []vmm.Extent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.captures++
	for _, page := range slices.Sorted(maps.Keys(m.unstored)) {
		if last := len(extents) - 1; last >= 0 && extents[last].Offset+extents[last].Length == page {
			extents[last].Length += vmm.PageSize
		} else {
			extents = append(extents, vmm.Extent{Offset: page, Length: vmm.PageSize})
		}
	}
	return extents
}

// stored forgets the pages that have not been written since the latest capture.
func (m *memory) stored() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.unstored, func(_ int64, before int) bool { return before < m.captures })
}
