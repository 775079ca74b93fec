package pid1

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// checkTimer refuses an emulated boot in which the kernel has measured its only
// timer wrongly. That happens when a busy host stops the emulator just then, and
// leaves a guest that crawls or never wakes from a sleep. The host boots it again.
func checkTimer() error {
	list, err := os.ReadFile("/proc/timer_list")
	if err == nil && emulated() && !timerIsSound(string(list)) {
		return errors.New("the host was too busy for the guest's kernel to measure its timer; try again")
	}
	return nil
}

func timerIsSound(list string) bool {
	// QEMU's runs at 1 GHz, which the kernel divides by 16.
	const trueRate, tolerance = 1.0 / 16, 4
	_, device, found := strings.Cut(list, "Clock Event Device: lapic")
	var longest, shortest, mult, shift uint64
	if _, err := fmt.Sscanf(device, "\n max_delta_ns: %d\n min_delta_ns: %d\n mult: %d\n shift: %d", &longest, &shortest, &mult, &shift); err != nil {
		return found // another kind or another kernel, of which nothing is known
	}
	rate := float64(mult) / float64(uint64(1)<<shift)
	return rate > trueRate/tolerance && rate < trueRate*tolerance
}
