package envd

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyAnAbandonedWatcherMakesWay(t *testing.T) {
	var ws watchers
	var ended []string
	add := func(key, sandbox string, unasked time.Duration) {
		w := &polled{sandbox: sandbox, stop: func() { ended = append(ended, key) }}
		w.asked.Store(new(time.Now().Add(-unasked)))
		ws.open.Store(key, w)
	}
	add("in use", "box", -time.Hour)
	add("old", "box", 2*abandonedAfter)
	add("older", "box", 3*abandonedAfter)
	add("another's", "other", 4*abandonedAfter)
	made := []bool{ws.endAbandoned("box"), ws.endAbandoned("box"), ws.endAbandoned("box")}
	if !slices.Equal(made, []bool{true, true, false}) || !slices.Equal(ended, []string{"older", "old"}) {
		t.Errorf("got %v, and %q ended", made, ended)
	}
}
