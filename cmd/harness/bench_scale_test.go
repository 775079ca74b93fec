package main

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// A load is what a sandbox holds before it is timed. Sizes are in MiB.
type load struct {
	name                      string
	memory, disk, commitCount int
}

// furnish fills a quarter of the memory, and the disk, with random data.
func (b bench) furnish(l load) {
	b.write("ctl", fmt.Sprintf("create %s memory=%dM", l.name, l.memory))
	b.exec(l.name, fmt.Sprintf("head -c %dM /dev/urandom >/root/data && head -c %dM /dev/urandom >/dev/shm/ballast", l.disk, l.memory/4))
	for range l.commitCount {
		b.write(l.name+"/ctl", "commit")
		b.exec(l.name, smallCommand)
	}
}

// BenchmarkScale takes turns between a sandbox and three others, each of which
// has ten times as much of one thing.
func BenchmarkScale(tb *testing.B) {
	b := newBench(tb)
	var host unix.Sysinfo_t
	must(b, unix.Sysinfo(&host))
	// No guest may be larger than its host.
	memory := min(1024, int(host.Totalram*uint64(host.Unit)>>20)/11&^1)
	loads := []load{
		{"base", memory, 128, 100},
		{"memory", 10 * memory, 128, 100},
		{"disk-data", memory, 1280, 100},
		{"history", memory, 128, 1000},
	}
	for _, l := range loads {
		b.furnish(l)
	}
	fmt.Printf("the base has %d MiB of memory, %d MiB of data on disk and %d commits\n", memory, loads[0].disk, loads[0].commitCount)

	commit, checkout := make([]series, len(loads)), make([]series, len(loads))
	for round := range 2*rounds + 1 {
		for i, l := range loads {
			b.exec(l.name, smallCommand)
			commit[i].time(func() { b.write(l.name+"/ctl", "commit") })
			b.write(l.name+"/ctl", fmt.Sprint("branch round", round))
		}
	}
	for round := range rounds {
		for i, l := range loads {
			checkout[i].time(func() { b.write(l.name+"/ctl", fmt.Sprint("checkout round", round)); b.exec(l.name, "true") })
		}
	}
	for i := 1; i < len(loads); i++ {
		slower("commit, 10x "+loads[i].name, commit[i], commit[0])
		slower("checkout, 10x "+loads[i].name, checkout[i], checkout[0])
	}
}

func slower(what string, large, base series) {
	const most = 1.5
	ratio := large.median() / base.median()
	verdict(what, fmt.Sprintf("%.0f ms against %.0f ms: %.2f times as long", large.median(), base.median(), ratio),
		fmt.Sprintf("at most %g times", most), ratio <= most)
}
