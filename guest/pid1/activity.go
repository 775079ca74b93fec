package pid1

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An activity is the most that any of some processes is doing.
type activity int

const (
	sleeping activity = iota
	working           // running, waiting to run, or waiting for a disk
	// filtering is working on, or having yet to read, a pipe whose writers have all
	// gone. That is the tee of "exec > >(tee log)", which is about to end.
	filtering
)

// activityOf takes a process that it can't look into for asleep. In a flood of
// output, a filter that sleeps is only waiting for room to write.
func activityOf(pids []int, flood bool) activity {
	most := sleeping
	for _, pid := range pids {
		busy := isWorking(pid)
		if ended, unread := inputOf(pid); ended && (busy || unread || flood) && !inBackground(pid) {
			return filtering
		}
		if busy {
			most = working
		}
	}
	return most
}

func isWorking(pid int) bool {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		if state := statusField(fmt.Sprintf("/proc/%d/task/%s", pid, thread.Name()), "State"); state == "R" || state == "D" {
			return true
		}
	}
	return false
}

// inBackground goes by the signals that a shell ignores in what it starts with &.
// bash takes that mark off again in the children of such a command.
func inBackground(pid int) bool {
	const mark, mostAncestors = 1<<(unix.SIGINT-1) | 1<<(unix.SIGQUIT-1), 32
	session, _ := unix.Getsid(pid)
	for range mostAncestors {
		folder := fmt.Sprintf("/proc/%d", pid)
		if ignored, _ := strconv.ParseUint(statusField(folder, "SigIgn"), 16, 64); ignored&mark != 0 {
			return true
		}
		pid, _ = strconv.Atoi(statusField(folder, "PPid"))
		if parents, _ := unix.Getsid(pid); pid == 0 || parents != session {
			break
		}
	}
	return false
}

// statusField returns the first word of a value in the status file of a folder in /proc.
func statusField(folder, key string) string {
	status, _ := os.ReadFile(folder + "/status") // the process may have ended
	_, value, _ := bytes.Cut(status, []byte("\n"+key+":\t"))
	return string(value[:max(0, bytes.IndexAny(value, " \n"))])
}

// inputOf reports whether a process's stdin is a pipe that has no writer left,
// other than the stdin of its job.
func inputOf(pid int) (ended, unread bool) {
	stdin := fmt.Sprintf("/proc/%d/fd/0", pid)
	if target, _ := os.Readlink(stdin); !strings.HasPrefix(target, "pipe:") {
		return false, false
	}
	fd, err := unix.Open(stdin, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer closeAll(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&0o777 == pipeMode { // only init's pipes have that mode
		return false, false
	}
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(state, 0) // if it fails, no event is set
	return state[0].Revents&unix.POLLHUP != 0, state[0].Revents&unix.POLLIN != 0
}

// cpuTime returns what a cgroup's processes have used, or 0 if that can't be told.
func cpuTime(group *cgroup) time.Duration {
	file, format, unit := "cpu.stat", "usage_usec %d", time.Microsecond
	if underGVisor() {
		file, format, unit = "cpuacct.usage", "%d", time.Nanosecond
	}
	fd, err := unix.Openat(group.dir, file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer closeAll(fd)
	var text [64]byte
	var used int64
	n, _ := unix.Read(fd, text[:])
	_, _ = fmt.Sscanf(string(text[:max(n, 0)]), format, &used)
	return time.Duration(used) * unit
}
