package overlay

import (
	"iter"
	"maps"
	"slices"
)

// A State says where a block's content is.
type State uint8

// The states of a block, as its two bits in the map.
const (
	Absent State = iota // below this overlay
	Data                // in this overlay's file
	Zero                // all zeros
)

const (
	sectorSize      = 512
	blocksPerSector = 4 * sectorSize
)

type sector [sectorSize]byte

func (s *sector) get(i int64) State { return min(State(s[i/4]>>(i%4*2)&3), Zero) }

// A blockMap holds the sectors of the map that have any block present.
type blockMap struct {
	sectors map[int64]*sector
	changed map[int64]bool // since the last sync
	present int64
}

func newBlockMap() blockMap {
	return blockMap{sectors: map[int64]*sector{}, changed: map[int64]bool{}}
}

func (m *blockMap) get(block int64) State {
	if s := m.sectors[block/blocksPerSector]; s != nil {
		return s.get(block % blocksPerSector)
	}
	return Absent
}

// set never makes a block absent again.
func (m *blockMap) set(block int64, state State) {
	number, i := block/blocksPerSector, block%blocksPerSector
	s := m.sectors[number]
	if s == nil {
		s = new(sector)
		m.sectors[number] = s
	}
	old := s.get(i)
	if old == state {
		return
	}
	if old == Absent {
		m.present++
	}
	s[i/4] = s[i/4]&^(3<<(i%4*2)) | byte(state)<<(i%4*2)
	m.changed[number] = true
}

// A Run is consecutive blocks in one state.
type Run struct {
	First, Count int64
	State        State
}

// Runs yields the present blocks of a stack of overlays, in order. The last
// overlay is on top. None of them may be written meanwhile.
func Runs(stack []*Overlay) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		var numbers []int64
		for _, o := range stack {
			numbers = slices.AppendSeq(numbers, maps.Keys(o.blocks.sectors))
		}
		slices.Sort(numbers)
		var run Run
		for _, number := range slices.Compact(numbers) {
			for i, state := range topStates(stack, number) {
				block := number*blocksPerSector + int64(i)
				if state == run.State && block == run.First+run.Count {
					run.Count++
					continue
				}
				if run.State != Absent && !yield(run) {
					return
				}
				run = Run{block, 1, state}
			}
		}
		if run.State != Absent {
			yield(run)
		}
	}
}

func topStates(stack []*Overlay, number int64) (states [blocksPerSector]State) {
	for _, o := range stack {
		s := o.blocks.sectors[number]
		for i := int64(0); s != nil && i < blocksPerSector; i++ {
			if state := s.get(i); state != Absent {
				states[i] = state
			}
		}
	}
	return states
}
