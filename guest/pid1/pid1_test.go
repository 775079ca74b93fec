package pid1

import (
	"testing"

	"pgregory.net/rapid"

	"harness/guest/internal/protocol"
)

func TestRingKeepsWhatIsNotForgotten(t *testing.T) {
	at := func(offset int64) byte { return byte(offset % 251) }
	rapid.Check(t, func(t *rapid.T) {
		var r ring
		for _, step := range rapid.SliceOfN(rapid.Int64Range(-100<<10, 300<<10), 1, 20).Draw(t, "steps") {
			r.forget(r.start - step)
			for goal := min(r.end+step, r.start+protocol.OutputWindow); r.end < goal; {
				space := r.space()
				if len(space) == 0 {
					t.Fatalf("full at %d bytes", r.end-r.start)
				}
				for i := range min(int64(len(space)), goal-r.end) {
					space[i] = at(r.end)
					r.end++
				}
			}
		}
		if r.end-r.start == protocol.OutputWindow && len(r.space()) > 0 {
			t.Fatal("there is room beyond the window")
		}
		for offset := r.start; offset < r.end; {
			for _, b := range r.from(offset) {
				if b != at(offset) {
					t.Fatalf("wrong byte at %d", offset)
				}
				offset++
			}
		}
	})
}

func FuzzFlows(f *testing.F) {
	opening := endpoints{[8]byte{1, 2, 3, 4, 5, 6, 7, 8}, [4]byte{1, 2, 3, 4}}.reset(7)
	opening[ipHeaderSize+13] = flagSYN | flagACK
	f.Add(opening)
	f.Fuzz(func(t *testing.T, packet []byte) {
		all := flows{}
		all.sent(packet)
		all.received(packet)
		for ends, flow := range all {
			all.sent(ends.reversed().reset(flow.delivered))
		}
		if len(all) > 0 {
			t.Fatal("a connection outlived its reset")
		}
	})
}
