package firecracker

import (
	"path/filepath"
	"slices"

	"harness/vmm"
	"harness/vmm/internal/pages"
)

// A region is a part of the memory file that the VMM maps in one piece.
type region struct {
	vmm.Extent
	address uintptr
}

// regionStarts are the offsets that follow a gap in the guest's physical addresses.
func regionStarts() []int64 { return []int64{0, 3 << 30, 255 << 30} }

// locate finds every region, or none. A VMM that booted its guest maps no file,
// and nothing tells that guest's memory from the rest of the VMM's.
func locate(pid int, spec vmm.Spec) (regions []region) {
	mappings, _ := pages.FileMappings(pid)
	mappings = slices.DeleteFunc(mappings, func(m pages.Mapping) bool {
		return m.Name != memoryFile && m.Name != filepath.Base(spec.Memory)
	})
	limit := spec.MemorySize
	for _, start := range slices.Backward(regionStarts()) {
		if start >= limit {
			continue
		}
		i := slices.IndexFunc(mappings, func(m pages.Mapping) bool { return start <= m.Offset && m.Offset < limit })
		if i < 0 {
			return nil
		}
		address := mappings[i].Address - uintptr(mappings[i].Offset-start)
		regions, limit = slices.Insert(regions, 0, region{vmm.Extent{Offset: start, Length: limit - start}, address}), start
	}
	return regions
}

// zeroed lists the memory that the guest has given back and not used since. The VMM
// maps fresh zeros over the file there, and leaves that out of its dirty log.
func (m *machine) zeroed() (zeroed []vmm.Extent, err error) {
	if m.regions == nil {
		return nil, nil
	}
	mappings, err := pages.FileMappings(m.Pid())
	if err != nil {
		return nil, err
	}
	for _, r := range m.regions {
		var fromFile []vmm.Extent
		for _, mapping := range mappings {
			fromFile = append(fromFile, vmm.Extent{Offset: int64(mapping.Address) - int64(r.address), Length: mapping.Length})
		}
		fresh := pages.Without([]vmm.Extent{{Length: r.Length}}, fromFile)
		if len(fresh) == 0 {
			continue
		}
		used, err := pages.Private(m.Pid(), r.address, r.Length)
		if err != nil {
			return nil, err
		}
		for _, e := range pages.Without(fresh, used) {
			zeroed = pages.Extend(zeroed, r.Offset+e.Offset, e.Length)
		}
	}
	return zeroed, nil
}
