package vmfiles

import (
	"slices"
	"testing"
	"time"

	"harness/vmm"
)

func TestASweepIsReadAheadOnceAndARestoreIsNot(t *testing.T) {
	const size = 64*windowSize + vmm.PageSize
	var ahead []vmm.Extent
	busy := false
	s := newSweep(size, nil, func(e vmm.Extent) bool {
		ahead = append(ahead, e)
		return !busy
	})
	now := time.Now()
	read := func(offset int64, times int, want ...vmm.Extent) {
		t.Helper()
		ahead = nil
		for range times {
			s.note(offset, vmm.PageSize, now)
		}
		if !slices.Equal(ahead, want) {
			t.Errorf("%d reads at %d had %v read ahead, want %v", times, offset, ahead, want)
		}
	}
	second := vmm.Extent{Offset: windowSize, Length: windowSize}
	read(windowSize, firstPages)
	read(0, windowReads-1)
	read(windowSize+vmm.PageSize, 100, second)
	read(size-1, windowReads, vmm.Extent{Offset: size - vmm.PageSize, Length: vmm.PageSize})
	read(2*size, windowReads)

	// The host may have dropped it since.
	now = now.Add(windowTime)
	busy = true
	read(windowSize, windowReads, second)
	busy = false
	read(windowSize, 100, second)
}
