package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"harness/mountd/rig"
)

// BenchmarkGvisor takes turns with bare runsc, on BusyBox guests: first as they
// have booted, and then with 256 MiB of random data in memory.
func BenchmarkGvisor(tb *testing.B) {
	b := newRootBench(tb, "harness on gvisor, and bare runsc", "runsc")
	runsc := newBare(b, []string{"sleep", "1000000"}, "runsc", "--platform=systrap", "--network=none", "--overlay2=none", "--ignore-cgroups")
	runsc.run("run", "--detach", "box")
	tb.Cleanup(func() { runsc.run("delete", "--force", "box"); runsc.run("delete", "--force", "copy") })
	b.write("ctl", "create box backend=gvisor image=busybox")
	images, err := os.MkdirTemp("/dev/shm", "checkpoint") // in memory, where harness has its own written
	must(b, err)
	tb.Cleanup(func() { _ = os.RemoveAll(images) })

	for _, load := range []struct{ script, label string }{{"true", ""}, {ballast, ", 256 MiB"}} {
		b.exec("box", load.script)
		b.write("box/ctl", "commit")
		runsc.run("exec", "box", "sh", "-c", load.script)
		var commit, stored, checkpoint, fork, forkOfCommit, forkOfOlder, restore series
		for range 5 {
			b.exec("box", smallCommand)
			before := b.stored()
			commit.time(func() { b.write("box/ctl", "commit") })
			stored = append(stored, (b.stored()-before)/1024)

			runsc.run("exec", "box", "sh", "-c", smallCommand)
			must(b, os.RemoveAll(images))
			checkpoint.time(func() {
				runsc.run("checkpoint", "--leave-running", "--compression=none", "--image-path", images, "box")
			})

			forkOfCommit.time(func() { b.write("box/ctl", "fork copy HEAD"); b.exec("copy", "true") })
			b.remove("copy")

			// Only this one reads its pages from the store. The others find a checkpoint in memory, as the baseline does.
			forkOfOlder.time(func() { b.write("box/ctl", "fork copy HEAD~1"); b.exec("copy", "true") })
			b.remove("copy")

			restore.time(func() {
				runsc.run("restore", "--detach", "--image-path", images, "copy")
				runsc.run("exec", "copy", "true")
			})
			runsc.run("delete", "--force", "copy")

			// This one includes a capture, which the baseline does not.
			b.exec("box", smallCommand)
			fork.time(func() { b.write("box/ctl", "fork copy"); b.exec("copy", "true") })
			b.remove("copy")
		}
		if load.script == ballast {
			atMost("commit"+load.label, commit, checkpoint, 2)
			verdict("stored by a commit", fmt.Sprintf("%.0f KiB (%.0f to %.0f)", stored.median(), slices.Min(stored), slices.Max(stored)),
				"at most 1 MiB", stored.median() <= 1024)
		} else {
			figure("commit", slowdown(commit, checkpoint))
		}
		atMost("fork"+load.label, fork, restore, 1.5)
		atMost("fork HEAD"+load.label, forkOfCommit, restore, 1.5)
		figure("fork HEAD~1"+load.label, slowdown(forkOfOlder, restore))
	}
}

const (
	mixedJob = "sh /opt/job/mixed.sh"
	jobDone  = "300 passed\n"
)

// A chroot is a shell on the host, whose root is the image dev with the mixed job
// in it. So the host runs the very programs that a guest does.
type chroot struct {
	b      bench
	input  io.Writer
	output *bufio.Reader
	job    []byte // a tar file of /opt/job, with its bytecode
}

func newChroot(b bench) chroot {
	packages, err := exec.Command("sh", "../../.ci/packages", "pytest").Output()
	must(b, err)
	dir := b.TempDir()
	// Its mounts go with it.
	shell := exec.Command("unshare", "--mount", "sh", "-ec", `mkdir "$0/root"; mount -o loop,noatime "$1" "$0/root"
		mount --rbind /dev "$0/root/dev"; mount -t proc proc "$0/root/proc"
		cp -r "$2"/lib/python3*/site-packages "$0/root/opt/job"; cp ../../testdata/bench/mixed.sh "$0/root/opt/job"
		chroot "$0/root" `+mixedJob+`; tar -cf "$0/job.tar" -C "$0/root/opt" job
		echo ready; exec chroot "$0/root" sh -e`, dir, rig.Disk(b, "dev", 8<<30), strings.TrimSpace(string(packages)))
	shell.Stderr = b.Output()
	input, err := shell.StdinPipe()
	must(b, err)
	output, err := shell.StdoutPipe()
	must(b, err)
	must(b, shell.Start())
	b.Cleanup(func() { _, _ = input.Close(), shell.Wait() })
	c := chroot{b: b, input: input, output: bufio.NewReader(output)}
	c.expect(jobDone, "ready\n")
	c.job, err = os.ReadFile(filepath.Join(dir, "job.tar"))
	must(b, err)
	return c
}

func (c chroot) expect(lines ...string) {
	for _, want := range lines {
		if got, err := c.output.ReadString('\n'); got != want {
			c.b.Fatalf("the host printed %q, not %q: %v", got, want, err)
		}
	}
}

func (c chroot) runJob() {
	_, err := fmt.Fprintln(c.input, mixedJob, "</dev/null; echo done")
	must(c.b, err)
	c.expect(jobDone, "done\n")
}

// createWithJob makes a sandbox that is named after its back end.
func (c chroot) createWithJob(backend string) {
	c.b.write("ctl", fmt.Sprintf("create %s backend=%[1]s image=dev", backend))
	must(c.b, os.WriteFile(c.b.path(backend+"/fs/root/job.tar"), c.job, 0o600))
	c.b.exec(backend, "tar -xf /root/job.tar -C /opt && rm /root/job.tar")
	c.b.write(backend+"/ctl", "commit")
}

// BenchmarkMixedJob runs testdata/bench/mixed.sh under gVisor, taking turns with
// the host; and then in 8 forks, on each side of one such run on QEMU.
func BenchmarkMixedJob(tb *testing.B) {
	b := newRootBench(tb, "the mixed job", "runsc")
	host := newChroot(b)
	host.createWithJob("gvisor")
	b.write("gvisor/ctl", "fork alone") // the source stays as cold as QEMU's will be
	runJob := func() {
		if got := b.exec("alone", mixedJob); got != jobDone {
			b.Fatalf("the job printed %q", got)
		}
	}
	compare := func(title string) {
		runJob() // the host's has run once too
		var guest, native series
		for range 3 {
			guest.time(runJob)
			native.time(host.runJob)
		}
		atMost(title, guest, native, 2.5)
	}
	compare("gvisor, against host")
	b.write("alone/ctl", fmt.Sprint("set cpus ", runtime.NumCPU()))
	compare("with the host's CPUs")
	b.remove("alone")

	// The emulator takes minutes, so this can be left out with -bench MixedJob/none.
	tb.Run("rollouts", func(tb *testing.B) {
		b.B, host.b.B = tb, tb
		host.createWithJob("qemu")
		rollouts := func(source string) func() {
			return func() {
				if said := b.cli("map", "-s", source, "-n", "8", "--", "sh", "/opt/job/mixed.sh"); strings.Count(said, jobDone) != 8 {
					b.Fatalf("map printed %s", said)
				}
			}
		}
		var gvisor, qemu series
		gvisor.time(rollouts("gvisor"))
		qemu.time(rollouts("qemu"))
		gvisor.time(rollouts("gvisor")) // of two, the median is the slower
		faster("8 rollouts, with QEMU", gvisor, qemu, 5)
	})
}
