package pid1

import (
	"fmt"
	"testing"
)

func TestTimerIsSound(t *testing.T) {
	const none = "Tick Device: mode:     0\nBroadcast device\nClock Event Device: <NULL>\n"
	const lapic = none + "Clock Event Device: lapic\n max_delta_ns:   34026820009\n min_delta_ns:   1000\n mult:           %d\n shift:          32\n"
	for list, want := range map[string]bool{
		fmt.Sprintf(lapic, 271061828):  true,
		fmt.Sprintf(lapic, 2710618):    false,
		fmt.Sprintf(lapic, 2710618280): false,
		none:                           false,
		none + "Clock Event Device: lapic-deadline\n": true,
	} {
		if timerIsSound(list) != want {
			t.Errorf("want %t for:\n%s", want, list)
		}
	}
}
