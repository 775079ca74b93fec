package guest

import (
	"testing"
	"time"
)

func TestClockIsSetOnceForEachJumpAndNeverWhileFrozen(t *testing.T) {
	start := time.Now()
	c, sets := &Client{clock: clockKeeper{since: start, running: true}}, 0
	expect := func(when string, want int) {
		t.Helper()
		if c.clock.follow(start.Add(time.Hour), func() { sets++ }); sets != want {
			t.Fatalf("%s, the clock has been set %d times, want %d", when, sets, want)
		}
	}
	expect("with no jump", 0)
	c.clock.skew -= time.Minute // as if the host had slept
	c.clock.setRunning(false)
	expect("while frozen", 0)
	c.clock.setRunning(true)
	expect("after the thaw", 1)
	expect("later", 1)
	c.clock.skew += time.Minute
	expect("after a jump back", 2)
}
