package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"harness/mountd/wire"
)

func TestAReaderGetsTheNewestEventsOnceThroughTrimsAndCrashes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		must(os.RemoveAll(path))
		j, added := &journal{path: path, limit: 4000}, int64(0)
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 1000), 1, 12).Draw(t, "sizes") {
			if size%5 == 0 {
				must(writeAt(path, []byte(`{"type":"cut sho`), j.size, false))
				j = &journal{path: path, limit: j.limit}
			}
			if must(j.open()); j.last != added {
				t.Fatalf("the sequence is at %d after %d events", j.last, added)
			}
			added++
			must(j.add([]wire.Event{{Message: wire.EventMessage{Sequence: added, Delta: strings.Repeat("x", size)}}}, false))
		}
		after := rapid.Int64Range(0, added-1).Draw(t, "after")
		events, err := j.after(after)
		must(err)
		if want := min(added-after, int64(len(j.lines))); int64(len(events)) != want || j.size > 2*j.limit {
			t.Fatalf("%d events of %d, from %d bytes", len(events), want, j.size)
		}
		for i, event := range events {
			if want := added - int64(len(events)-1-i); event.Message.Sequence != want {
				t.Fatalf("event %d in the place of %d", event.Message.Sequence, want)
			}
		}
	})
}
