package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// BenchmarkFiles measures the tree against what lies beneath it.
func BenchmarkFiles(tb *testing.B) {
	b := newBench(tb)
	b.execOverhead()
	b.transfers()
}

func (b bench) execOverhead() {
	const spawns = 20
	loop := fmt.Sprintf(`a=$(date +%%s%%N); for i in $(seq %d); do sh -c true; done; echo $(($(date +%%s%%N) - a))`, spawns)
	var through, inside series
	for range rounds {
		for range spawns {
			through.time(func() { b.exec("box", "true") })
		}
		nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(b.exec("box", loop)), 64)
		must(b, err)
		// The loop also spawns seq and one date.
		inside = append(inside, nanoseconds/1e6/(spawns+2))
	}
	added := through.median() - inside.median()
	figure("exec of true", fmt.Sprintf("%.1f ms, of which the guest takes %.1f: %.1f added", through.median(), inside.median(), added))
}

func (b bench) transfers() {
	const size = 128 << 20
	data, local, remote := make([]byte, size), filepath.Join(b.TempDir(), "large"), b.path("box/fs/root/large")
	_, _ = rand.Read(data)
	must(b, os.WriteFile(local, data, 0o600))
	vm := newStock(b, b.accel).start("")
	defer vm.kill()
	var in, out, rawIn, rawOut series
	for range rounds {
		in.time(func() { runTool(b, "cp", local, remote) })
		b.exec("box", "sync")
		out.time(func() { runTool(b, "sh", "-c", `cat "$0" >/dev/null`, remote) })
		b.exec("box", "rm /root/large; sync")
		rawIn.time(func() { vm.rawIn(size) })
		rawOut.time(func() { vm.rawOut(size) })
	}
	share := func(what string, ours, raw series) {
		rate := func(s series) float64 { return size >> 20 * 1000 / s.median() }
		verdict(what, fmt.Sprintf("%.0f MiB/s against the raw link's %.0f: %.2f of it", rate(ours), rate(raw), rate(ours)/rate(raw)),
			"half", rate(ours) >= rate(raw)/2)
	}
	share("large file into fs/", in, rawIn)
	share("large file out of fs/", out, rawOut)
}
