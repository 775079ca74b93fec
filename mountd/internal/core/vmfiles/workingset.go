package vmfiles

import (
	"maps"
	"slices"
	"sync"

	"harness/vmm"
)

const (
	// A set takes this many pages at once, and then few from each restore, so
	// that one busy guest does not make every later restore load its data.
	firstPages   = 4096
	furtherPages = 256
	maxPages     = 6144

	// A page that is loaded ahead never shows whether it is still needed. So each
	// restore leaves a different part out, which must then be read again
	// to stay. A part is made of stripes, to keep neighbours together.
	parts       = 16
	stripePages = 64
)

// A workingSet is the pages that guests of one size have lately touched just
// after a restore. Their kernel and init lie at the same addresses, so it is
// a good guess at what the next one will touch. A wrong guess costs only time.
type workingSet struct {
	mu    sync.Mutex
	pages map[int64]struct{}
	next  int64 // the part that is left out next
}

func partOf(page int64) int64 { return page / stripePages % parts }

// A recording adds to a set the pages that one restore reads.
type recording struct {
	set     *workingSet
	leftOut int64
	// These are guarded by the set's lock.
	room   int
	tested bool // the part that was left out has been forgotten
}

// begin returns what to load ahead of a restore.
func (s *workingSet) begin() ([]vmm.Extent, *recording) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ahead []vmm.Extent
	for _, page := range slices.Sorted(maps.Keys(s.pages)) {
		switch last := len(ahead) - 1; {
		case partOf(page) == s.next:
		case last >= 0 && ahead[last].Offset+ahead[last].Length == page*vmm.PageSize:
			ahead[last].Length += vmm.PageSize
		default:
			ahead = append(ahead, vmm.Extent{Offset: page * vmm.PageSize, Length: vmm.PageSize})
		}
	}
	return ahead, &recording{set: s, leftOut: s.next, room: max(furtherPages, firstPages-len(s.pages))}
}

// note records a read of the memory file.
func (r *recording) note(offset, length int64) {
	s := r.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for page := offset / vmm.PageSize; page*vmm.PageSize < offset+length; page++ {
		if _, known := s.pages[page]; known {
			r.test(page)
		} else if r.room > 0 && len(s.pages) < maxPages {
			s.pages[page] = struct{}{}
			r.room--
		}
	}
}

// test waits for a read of what was to be loaded ahead. Without one the host
// has this memory cached, and the part left out would not be read either.
func (r *recording) test(known int64) {
	if r.tested || partOf(known) == r.leftOut {
		return
	}
	s, before := r.set, len(r.set.pages)
	maps.DeleteFunc(s.pages, func(page int64, _ struct{}) bool { return partOf(page) == r.leftOut })
	r.tested, r.room, s.next = true, r.room+before-len(s.pages), (r.leftOut+1)%parts
}
