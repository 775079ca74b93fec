package host

import (
	"fmt"
	"os"
	"syscall"

	"harness/fs"
)

// threadReserve is for the machines that are starting, and for the daemon: a Go
// program dies if it can't make a thread.
const threadReserve = 2048

// CheckThreads returns EDQUOT if the host has too few threads left for a machine that runs on its kernel.
func CheckThreads() error {
	read := func(name string) string {
		text, _ := os.ReadFile("/proc/" + name) // what is hidden sets no limit
		return string(text)
	}
	return checkThreads(read)
}

func checkThreads(read func(name string) string) error {
	var load float64
	var runnable, threads int
	_, _ = fmt.Sscanf(read("loadavg"), "%f %f %f %d/%d", &load, &load, &load, &runnable, &threads)
	for _, setting := range []string{"pid_max", "threads-max"} {
		var most int
		if _, err := fmt.Sscan(read("sys/kernel/"+setting), &most); err == nil && threads > most-min(threadReserve, most/4) {
			return fs.Errorf(syscall.EDQUOT, "the host runs %d threads of at most %d; pause some sandboxes, or raise the sysctl kernel.%s", threads, most, setting)
		}
	}
	return nil
}
