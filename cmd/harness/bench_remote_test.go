package main

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"harness/mountd/rig"
)

// BenchmarkRemote counts the bytes that two daemons exchange with an S3 server on
// loopback. The guest holds no ballast, which would only flatter the clone.
func BenchmarkRemote(tb *testing.B) {
	const mebibyte = 1 << 20
	rig.S3(tb)
	from := newBench(tb)
	from.write("ctl", "remote add origin s3://boxes/bench")
	moved := func(b bench, key string, step func()) float64 {
		count := func() float64 {
			bytes, err := strconv.ParseFloat(b.key("ctl", key), 64)
			must(b, err)
			return bytes / mebibyte
		}
		before := count()
		step()
		return count() - before
	}
	from.exec("box", smallCommand)
	from.write("box/ctl", "commit")
	from.write("box/ctl", "drop HEAD~1")
	whole := moved(from, "sent", func() { from.write("box/ctl", "push") })

	// This host has never seen the image, and the clone is not lazy.
	to := bench{B: tb, site: newSite(tb)}
	to.start(tb)
	to.write("ctl", "remote add origin s3://boxes/bench")
	var took float64
	fetched := moved(to, "fetched", func() {
		took = timed(func() { to.write("ctl", "clone origin/box net=none"); to.exec("box", "cat /root/dates") })
	})
	to.write("ctl", "rm --purge box")

	var pushes series
	for range rounds {
		from.exec("box", smallCommand)
		from.write("box/ctl", "commit")
		pushes = append(pushes, moved(from, "sent", func() { from.write("box/ctl", "push") }))
	}
	verdict("sent by a push", fmt.Sprintf("%.2f MiB (%.2f to %.2f)", pushes.median(), slices.Min(pushes), slices.Max(pushes)),
		"at most 2 MiB", slices.Max(pushes) <= 2)
	verdict("clone + command", fmt.Sprintf("%.0f ms, %.1f MiB of the commit's %.1f MiB: %.2f of it", took, fetched, whole, fetched/whole),
		"at most a quarter", fetched <= whole/4)
}
