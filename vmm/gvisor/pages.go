package gvisor

import (
	"hash/maphash"
	"io"
	"runtime"
	"syscall"

	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/vmm"
)

// A checkpoint lists every page each time, back to back, so one new page moves all
// that follow. The machine's memory holds them in slots instead: a page keeps its
// slot for as long as any has its content, and only the others are stored.

// batchPages is how many pages are read at once. They stay in the CPU's cache.
const batchPages = 64

// A fingerprint tells pages apart, some ten times faster than the store's hash.
type fingerprint [2]uint64

// A fingerprinter's seeds are random and never shown, so no guest can aim for a collision.
type fingerprinter [2]maphash.Seed

func newFingerprinter() fingerprinter { return fingerprinter{maphash.MakeSeed(), maphash.MakeSeed()} }

// scan returns the fingerprints of count pages. It calls read, concurrently, for those from first on.
func (f fingerprinter) scan(count int, read func(pages []byte, first int) error) ([]fingerprint, error) {
	prints := make([]fingerprint, count)
	workers := min(runtime.GOMAXPROCS(0), 8)
	share := (count + workers - 1) / workers
	var group errgroup.Group
	for start := 0; start < count; start += share {
		group.Go(func() error {
			buffer, end := make([]byte, batchPages*vmm.PageSize), min(start+share, count)
			for first := start; first < end; first += batchPages {
				n := min(batchPages, end-first)
				if err := read(buffer[:n*vmm.PageSize], first); err != nil {
					return err
				}
				for i := range n {
					page := buffer[i*vmm.PageSize:][:vmm.PageSize]
					prints[first+i] = fingerprint{maphash.Bytes(f[0], page), maphash.Bytes(f[1], page)}
				}
			}
			return nil
		})
	}
	return prints, group.Wait()
}

// A placement says where in a memory each page of a checkpoint is. It never changes.
type placement struct {
	prints []fingerprint
	slots  []uint32
}

// An update turns one placement's memory into another's.
type update struct {
	changed, zeroed []vmm.Extent
	pageOf          map[uint32]int // by changed slot
}

// place finds slots for a new checkpoint's pages, in a memory of that many.
func (old placement) place(prints []fingerprint, capacity int) (placement, update, error) {
	const (
		empty = iota
		vacated
		kept
		filled
	)
	uses, slotOf := make([]byte, capacity), make(map[fingerprint]uint32, len(old.slots))
	for i, slot := range old.slots {
		uses[slot], slotOf[old.prints[i]] = vacated, slot
	}
	next, u := placement{prints, make([]uint32, len(prints))}, update{pageOf: map[uint32]int{}}
	var fresh []int
	for i, print := range prints {
		if slot, ok := slotOf[print]; ok {
			next.slots[i], uses[slot] = slot, kept
		} else {
			fresh = append(fresh, i)
		}
	}
	free := 0
	for _, i := range fresh {
		slot, repeated := slotOf[prints[i]]
		if !repeated {
			for free < capacity && uses[free] >= kept {
				free++
			}
			if free == capacity {
				return placement{}, update{}, fs.Errorf(syscall.ENOMEM, "its processes use more memory than the machine has; end some, or give it more")
			}
			slot = uint32(free)
			uses[slot], slotOf[prints[i]], u.pageOf[slot] = filled, slot, i
		}
		next.slots[i] = slot
	}
	u.changed, u.zeroed = extentsOf(uses, filled), extentsOf(uses, vacated)
	return next, u, nil
}

func extentsOf(uses []byte, wanted byte) (extents []vmm.Extent) {
	for slot, use := range uses {
		switch {
		case use != wanted:
		case slot > 0 && uses[slot-1] == wanted:
			extents[len(extents)-1].Length += vmm.PageSize
		default:
			extents = append(extents, vmm.Extent{Offset: int64(slot) * vmm.PageSize, Length: vmm.PageSize})
		}
	}
	return extents
}

// changedMemory reads an update's changed slots from the checkpoint's pages.
type changedMemory struct {
	update
	pages io.ReaderAt
}

func (m changedMemory) ReadAt(p []byte, off int64) (done int, err error) {
	for done < len(p) {
		slot, within := uint32((off+int64(done))/vmm.PageSize), (off+int64(done))%vmm.PageSize
		page, ok := m.pageOf[slot]
		if !ok {
			return done, io.ErrUnexpectedEOF
		}
		size := vmm.PageSize - int(within)
		for i := 1; done+size < len(p) && m.pageOf[slot+uint32(i)] == page+i; i++ {
			size += vmm.PageSize
		}
		n, err := m.pages.ReadAt(p[done:min(done+size, len(p))], int64(page)*vmm.PageSize+within)
		if done += n; err != nil {
			return done, err
		}
	}
	return done, nil
}
