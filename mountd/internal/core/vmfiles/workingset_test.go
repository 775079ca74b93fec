package vmfiles

import (
	"testing"

	"harness/vmm"
)

// restore plays a guest that touches pages, and counts those it had to wait for.
// If the host has the memory cached, nothing is read at all.
func (s *workingSet) restore(touched []int64, cached bool) (loaded, missed int) {
	ahead, recording := s.begin()
	present := map[int64]bool{}
	for _, extent := range ahead {
		for offset := extent.Offset; offset < extent.Offset+extent.Length; offset += vmm.PageSize {
			present[offset/vmm.PageSize] = true
		}
		if !cached {
			recording.note(extent.Offset, extent.Length)
		}
	}
	for _, page := range touched {
		if !present[page] && !cached {
			recording.note(page*vmm.PageSize, vmm.PageSize)
			missed++
		}
	}
	return len(present), missed
}

func everyThird(first int64, count int) (pages []int64) {
	for i := range int64(count) {
		pages = append(pages, first+3*i)
	}
	return pages
}

func TestWorkingSetFollowsWhatIsTouched(t *testing.T) {
	const count = 2048
	s := &workingSet{pages: map[int64]struct{}{}}
	old, current := everyThird(0, count), everyThird(1<<20, count)
	s.restore(old, false)
	for range 2 * parts {
		s.restore(nil, true)
	}
	if _, missed := s.restore(old, false); missed > count/10 {
		t.Errorf("a restore like the first missed %d of %d pages", missed, count)
	}
	for range parts {
		s.restore(current, false)
	}
	if loaded, missed := s.restore(current, false); loaded > count || missed > count/10 {
		t.Errorf("once guests touched %d other pages, %d were loaded and %d missed", count, loaded, missed)
	}
}

func TestWorkingSetIsBounded(t *testing.T) {
	s := &workingSet{pages: map[int64]struct{}{}}
	for i := range int64(40) {
		if loaded, _ := s.restore(everyThird(i<<20, 4*maxPages), false); loaded > maxPages {
			t.Fatalf("%d pages were loaded ahead", loaded)
		}
	}
}
