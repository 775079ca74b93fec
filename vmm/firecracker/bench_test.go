//go:build firecracker

package firecracker

import "testing"

// BenchmarkSnapshot times a capture after one command, as harness takes it and
// as a full snapshot, in a 1 GiB guest that holds 256 MiB. Both go to a plain file.
func BenchmarkSnapshot(b *testing.B) {
	s := newSession(b, realStage(b, 1, 1<<30))
	s.run("mount -t tmpfs ballast /mnt; head -c 268435456 /dev/zero >/mnt/ballast")
	capture(b, s.Machine)
	check(b, s.Stored())
	s.resume()
	for _, kind := range []string{"diff", "full"} {
		b.Run(kind, func(b *testing.B) {
			s := *s
			s.TB = b
			var written int64
			for b.Loop() {
				b.StopTimer()
				s.run("date >/note")
				s.Machine.(*machine).logUnsure = kind == "full"
				b.StartTimer()
				c := capture(b, s.Machine)
				b.StopTimer()
				for _, e := range c.Changed {
					written += e.Length
				}
				check(b, s.Stored())
				s.resume()
				b.StartTimer()
			}
			b.ReportMetric(float64(written)/float64(b.N)/(1<<20), "MiB/op")
		})
	}
}
