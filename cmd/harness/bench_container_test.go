package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// BenchmarkContainer takes turns with the host at one CPU-bound job, run by the
// same static busybox. In the container it is timed from the write to exec.
func BenchmarkContainer(tb *testing.B) {
	if os.Geteuid() != 0 {
		verdict("CPU-bound job", "not measured: containers need root", "at most 1.1 times", false)
		return
	}
	const job = `busybox awk 'BEGIN { for (i = 0; i < 10000000; i++) sum += i % 7; print sum }'`
	b := bench{B: tb, site: newSite(tb)}
	b.start(tb)
	fmt.Printf("\nharness in a container, and the host; medians\n")
	b.write("ctl", "create box backend=container net=none")
	path, err := exec.LookPath("busybox")
	must(b, err)
	program, err := os.ReadFile(path)
	must(b, err)
	must(b, os.WriteFile(b.path("box/fs/usr/local/bin/busybox"), program, 0o755))

	var contained, host, commit, checkout series
	for range rounds {
		var got string
		var want []byte
		contained.time(func() { got = b.exec("box", job) })
		host.time(func() { want, err = exec.Command("sh", "-c", job).Output() })
		if err != nil || got != string(want) {
			b.Fatalf("the container printed %q, and the host %q (%v)", got, want, err)
		}
	}
	ratio := contained.median() / host.median()
	verdict("CPU-bound job", fmt.Sprintf("%.0f ms against the host's %.0f ms: %.2f times", contained.median(), host.median(), ratio),
		"at most 1.1 times", ratio <= 1.1)

	for range rounds {
		b.exec("box", smallCommand)
		commit.time(func() { b.write("box/ctl", "commit") })
		checkout.time(func() { b.write("box/ctl", "checkout HEAD"); b.exec("box", "true") })
	}
	fmt.Printf("%-22s %.0f ms\n%-22s %.0f ms\n", "commit, durable", commit.median(), "checkout + command", checkout.median())
}
