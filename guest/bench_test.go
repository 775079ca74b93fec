package guest_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"harness/guest"
)

// median reports the typical time of step, which a busy host disturbs less than the mean.
func median(b *testing.B, step func()) time.Duration {
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		step()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	typical := times[len(times)/2]
	b.ReportMetric(typical.Seconds()*1000, "median-ms")
	return typical
}

func BenchmarkGuest(b *testing.B) {
	g := boot(b)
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
	const mebibytes = 32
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
