package main

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// A load is what a sandbox holds before it is timed. Sizes are in MiB.
type load struct {
	name                  string
	memory, disk, commits int
}

// fill writes pages that neither compress nor repeat. An emulated /dev/urandom
// would take minutes to make that many.
func fill(path string, mib int) string {
	return fmt.Sprintf(`perl -e 'read STDIN, $noise, 4088; print pack("Q", $_), $noise for 1..%d' </dev/urandom >%s`, mib<<8, path)
}

// fill fills the disk with its data, and a quarter of the memory.
func (b bench) fill(l load) {
	b.write("ctl", fmt.Sprintf("create %s memory=%dM", l.name, l.memory))
	b.exec(l.name, fill("/root/data", l.disk)+" && "+fill("/dev/shm/ballast", l.memory/4))
	for range l.commits {
		b.write(l.name+"/ctl", "commit")
		b.exec(l.name, smallCommand)
	}
}

// BenchmarkScale takes turns between a sandbox and one that has ten times as
// much of one thing.
func BenchmarkScale(tb *testing.B) {
	b := newBenchWith(tb, "no_spare = true")
	var host unix.Sysinfo_t
	must(b, unix.Sysinfo(&host))
	// No guest may be larger than its host.
	memory := min(1024, int(host.Totalram*uint64(host.Unit)>>20)/11&^1)
	base := load{"base", memory, 128, 100}
	b.fill(base)
	fmt.Printf("the base has %d MiB of memory, %d MiB of data on its disk and %d commits\n", base.memory, base.disk, base.commits)
	for _, large := range []load{
		{"history", base.memory, base.disk, 10 * base.commits},
		{"memory", 10 * base.memory, base.disk, base.commits},
		{"disk-data", base.memory, 10 * base.disk, base.commits},
	} {
		tb.Run(large.name, func(tb *testing.B) {
			b := b
			b.B = tb
			b.fill(large)
			b.compare(base.name, large.name)
			b.write(large.name+"/ctl", "pause") // removing it would start a collection
		})
	}
}

func (b bench) compare(base, large string) {
	var commit, checkout [2]series
	for round := range 2*rounds + 1 {
		for i, box := range []string{base, large} {
			b.exec(box, smallCommand)
			commit[i].time(func() { b.write(box+"/ctl", "commit") })
			b.write(box+"/ctl", fmt.Sprint("branch ", large, round))
		}
	}
	for round := range rounds {
		for i, box := range []string{base, large} {
			checkout[i].time(func() { b.write(box+"/ctl", fmt.Sprint("checkout ", large, round)); b.exec(box, "true") })
		}
	}
	slower("commit, 10x "+large, commit[1], commit[0])
	slower("checkout, 10x "+large, checkout[1], checkout[0])
}

func slower(what string, large, base series) {
	const most = 1.5
	ratio := large.median() / base.median()
	verdict(what, fmt.Sprintf("%.0f ms against %.0f ms: %.2f times as long", large.median(), base.median(), ratio),
		fmt.Sprintf("at most %g times", most), ratio <= most)
}
