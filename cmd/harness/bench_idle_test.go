package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkIdleForks makes each fork from an instant of its own, so that no two
// start from the same memory, and runs a command in it. The daemon's share counts.
func BenchmarkIdleForks(tb *testing.B) {
	const forks, settle, watch = 50, 5 * time.Second, 20 * time.Second
	b := newBenchWith(tb, "no_spare = true")
	b.exec("box", ballast)
	b.write("box/ctl", "commit ballast")
	b.exec("box", "head -c 16M /dev/urandom >/dev/shm/recent") // as in a sandbox that has been used since
	daemon := b.daemonPID()
	others, daemonBefore := b.childrenOf(daemon), b.pssMiB(daemon)
	for i := range forks {
		b.write("box/ctl", fmt.Sprint("fork copy", i))
		b.exec(fmt.Sprint("copy", i), smallCommand)
	}
	time.Sleep(settle)
	vmms := slices.DeleteFunc(b.childrenOf(daemon), func(pid int) bool { return slices.Contains(others, pid) })
	if len(vmms) < forks {
		b.Fatalf("%d forks have %d VMMs", forks, len(vmms))
	}
	all := append(vmms, daemon)
	began, used := time.Now(), b.cpuTime(all...)
	time.Sleep(watch)
	cores := float64(b.cpuTime(all...)-used) / float64(time.Since(began))
	vmm, inDaemon := b.pssMiB(vmms...)/forks, max(0, b.pssMiB(daemon)-daemonBefore)/forks

	verdict("50 idle forks, PSS", fmt.Sprintf("%.1f MiB each, of which %.1f in the daemon", vmm+inDaemon, inDaemon), "at most 40 MiB", vmm+inDaemon <= 40)
	verdict("50 idle forks, CPU", fmt.Sprintf("%.3f of a core, with the daemon", cores), "under 0.1", cores < 0.1)
}

// numberAfter reads the number that follows a word in a file.
func (b bench) numberAfter(word, path string) int {
	text, err := os.ReadFile(path)
	must(b, err)
	words := strings.Fields(string(text))
	number, err := strconv.Atoi(strings.TrimSuffix(words[slices.Index(words, word)+1], ","))
	must(b, err)
	return number
}

func (b bench) daemonPID() int { return b.numberAfter("pid", filepath.Join(b.home, "lock")) }

func (b bench) childrenOf(pid int) (children []int) {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	must(b, err)
	for _, list := range lists {
		text, _ := os.ReadFile(list) // its thread may have ended
		for word := range strings.FieldsSeq(string(text)) {
			child, err := strconv.Atoi(word)
			must(b, err)
			children = append(children, child)
		}
	}
	return children
}

func (b bench) pssMiB(pids ...int) (total float64) {
	for _, pid := range pids {
		total += float64(b.numberAfter("Pss:", fmt.Sprintf("/proc/%d/smaps_rollup", pid))) / 1024
	}
	return total
}

// cpuTime is exact, where /proc counts in ticks.
func (b bench) cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		const scheduled = 2 // the clock that clock_getcpuclockid gives
		var used unix.Timespec
		must(b, unix.ClockGettime(int32(^pid<<3|scheduled), &used))
		total += time.Duration(used.Nano())
	}
	return total
}
