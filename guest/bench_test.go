package guest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/fs"
	"harness/guest"
)

// median reports the typical time of step, which a busy host disturbs less than the mean.
func median(b *testing.B, step func()) time.Duration {
	var times, costs []time.Duration
	for b.Loop() {
		before := vmmTime()
		began := time.Now()
		step()
		times = append(times, time.Since(began))
		var cost time.Duration
		for thread, used := range vmmTime() {
			cost += used - before[thread]
		}
		costs = append(costs, cost)
	}
	slices.Sort(times)
	slices.Sort(costs)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(costs[len(costs)/2].Seconds()*1000, "vmm-cpu-ms")
	return times[len(times)/2]
}

// vmmTime is the processor time of each thread of this process's children.
func vmmTime() map[string]time.Duration {
	used := map[string]time.Duration{}
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for pid := range strings.FieldsSeq(string(children)) {
			threads, _ := filepath.Glob("/proc/" + pid + "/task/*/schedstat")
			for _, thread := range threads {
				var nanos int64
				text, _ := os.ReadFile(thread)
				_, _ = fmt.Sscan(string(text), &nanos)
				used[thread] = time.Duration(nanos)
			}
		}
	}
	return used
}

func BenchmarkGuest(b *testing.B) {
	g := boot(b)
	network := g.gateway(b)
	b.Run("RoundTrip", func(b *testing.B) { median(b, func() { check(b, g.Thaw(b.Context())) }) })
	b.Run("Job", func(b *testing.B) { median(b, func() { g.run(b, args("/bin/true")) }) })
	b.Run("Script", func(b *testing.B) { median(b, func() { g.run(b, script("true")) }) })
	b.Run("SpawnInGuest", func(b *testing.B) {
		const spawns = 50
		loop := fmt.Sprintf("i=0; while [ $((i+=1)) -le %d ]; do /bin/true; done", spawns)
		b.ReportMetric(median(b, func() { g.sh(b, loop) }).Seconds()*1000/spawns, "ms/spawn")
	})
	b.Run("FreezeThaw", func(b *testing.B) {
		median(b, func() {
			check(b, g.Freeze(b.Context()))
			check(b, g.Thaw(b.Context()))
		})
	})
	const mebibytes = 16
	b.Run("Output", func(b *testing.B) {
		dd := guest.Command{ID: "dd", Args: []string{"dd", "if=/dev/zero", "bs=1M", fmt.Sprint("count=", mebibytes)}}
		b.ReportMetric(mebibytes/median(b, func() {
			_, err := g.start(b, dd).Copy(io.Discard, io.Discard)
			check(b, err)
		}).Seconds(), "MiB/s")
	})
	b.Run("Input", func(b *testing.B) {
		data := noise(mebibytes << 20)
		b.ReportMetric(mebibytes/median(b, func() {
			job := g.start(b, guest.Command{ID: "dd", Args: []string{"dd", "of=/dev/null", "bs=1M"}, Stdin: true})
			send(b, job, data)
			finish(b, job)
		}).Seconds(), "MiB/s")
	})
	b.Run("Download", func(b *testing.B) {
		data := noise(mebibytes << 20)
		network.serve(b, 1, func(conn net.Conn) { _, _ = conn.Write(data) })
		sink := fmt.Sprintf("nc %s 1 -e dd of=/dev/null bs=1M", guest.Gateway)
		b.ReportMetric(mebibytes/median(b, func() { g.sh(b, sink) }).Seconds(), "MiB/s")
	})
	b.Run("Files", func(b *testing.B) {
		handle, block := g.create(b, "large"), noise(1<<20)
		for _, way := range []struct {
			name string
			move func(context.Context, []byte, int64) (int, error)
		}{{"Write", handle.(fs.Writer).Write}, {"Read", handle.Read}} {
			b.Run(way.name, func(b *testing.B) {
				b.ReportMetric(mebibytes/median(b, func() {
					for n := range int64(mebibytes) {
						moved, err := way.move(b.Context(), block, n<<20)
						check(b, err)
						equal(b, moved, len(block))
					}
				}).Seconds(), "MiB/s")
			})
		}
		check(b, handle.Close())
	})
	b.Run("RestoreThroughJob", func(b *testing.B) {
		check(b, g.Freeze(b.Context()))
		state := g.save(b)
		median(b, func() {
			g.restore(b, state)
			g.connect(b)
			g.wake(b, "box")
			g.run(b, args("/bin/true"))
		})
	})
}
