package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"harness/mountd/image"
)

// Whatever a removal leaves to the background must not slow what is timed next.
const removalTime = 150 * time.Millisecond

// newRootBench starts a daemon with no sandbox, for back ends that need root.
func newRootBench(tb *testing.B, title string, programs ...string) bench {
	if os.Geteuid() != 0 {
		tb.Skip("not measured: it needs root")
	}
	b := bench{B: tb, site: newSite(tb)}
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			tb.Skipf("not measured: %v", err)
		}
	}
	const settings = "no_spare = true\n[limits]\nsandboxes = 1000\nmemory = \"1024G\"\n"
	must(b, os.WriteFile(filepath.Join(b.home, "config.toml"), []byte(settings), 0o600))
	b.start(tb)
	if title != "" {
		fmt.Printf("\n%s; medians\n", title)
	}
	return b
}

// cli runs the harness command, which must succeed.
func (b bench) cli(args ...string) string {
	command := exec.Command(filepath.Join(filepath.Dir(b.home), "bin", "harness"), args...)
	command.Env = b.env
	said, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", command, err, said)
	}
	return string(said)
}

// inEach calls step with PREFIX-1 to PREFIX-count, so many at a time.
func inEach(prefix string, count, atOnce int, step func(name string)) {
	var all sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i := range count {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			step(fmt.Sprint(prefix, "-", i+1))
		})
	}
	all.Wait()
}

// remove returns once the sandbox's machine has ended.
func (b bench) remove(name string) {
	b.write("ctl", "rm "+name)
	time.Sleep(removalTime)
}

func slowdown(ours, theirs series) string {
	return fmt.Sprintf("%.0f ms against %.0f ms: %.2f times", ours.median(), theirs.median(), ours.median()/theirs.median())
}

func atMost(what string, ours, theirs series, target float64) {
	verdict(what, slowdown(ours, theirs), fmt.Sprintf("at most %g times", target), ours.median()/theirs.median() <= target)
}

// BenchmarkContainerFork takes turns with runc run of true. Each fork and checkout
// follows a change, and is timed until a first command has exited.
func BenchmarkContainerFork(tb *testing.B) {
	b := newRootBench(tb, "a container, and runc run of true", "runc")
	runc := newBare(b, []string{"true"}, "runc")
	b.write("ctl", "create box backend=container")
	var baseline, fork, checkout, forkByCLI, checkoutByCLI series
	for range rounds {
		for _, ours := range []struct {
			times *series
			step  func()
		}{
			{&fork, func() { b.write("box/ctl", "fork copy"); b.exec("copy", "true") }},
			{&checkout, func() { b.write("box/ctl", "checkout HEAD"); b.exec("box", "true") }},
			{&forkByCLI, func() { b.cli("fork", "-s", "box", "other"); b.cli("exec", "other", "--", "true") }},
			{&checkoutByCLI, func() { b.cli("checkout", "-s", "box", "HEAD"); b.cli("exec", "box", "--", "true") }},
		} {
			b.exec("box", smallCommand)
			ours.times.time(ours.step)
			time.Sleep(removalTime)
			baseline.time(func() { runc.run("run", fmt.Sprint("harness-bench-", os.Getpid())) })
		}
		b.write("ctl", "rm other")
		b.remove("copy")
	}
	atMost("fork + command", fork, baseline, 3)
	atMost("checkout + command", checkout, baseline, 3)
	figure("fork, by the CLI", slowdown(forkByCLI, baseline))
	figure("checkout, by the CLI", slowdown(checkoutByCLI, baseline))
}

// BenchmarkManyForks takes turns with release 599b804 at making 32 containers and
// running a command in each. The release has no batches, so it forks side by side.
func BenchmarkManyForks(tb *testing.B) {
	const forks = 32
	b := newRootBench(tb, "32 container forks, and release 599b804")
	ours := os.Getenv("HARNESS_TEST_BIN")
	tb.Setenv("HARNESS_TEST_BIN", releasedBinaries(tb))
	old := newRootBench(tb, "")
	tb.Setenv("HARNESS_TEST_BIN", ours)
	// These are two names for one image.
	b.write("ctl", "create box backend=container image=debian12")
	old.write("ctl", "create box backend=container image=debian")

	var now, released series
	clean := func(b bench) {
		inEach("copy", forks, forks, func(name string) { b.write("ctl", "rm "+name) })
		b.write("ctl", "gc") // it waits for the removals
	}
	for range 3 {
		b.exec("box", smallCommand)
		now.time(func() {
			b.write("box/ctl", fmt.Sprint("fork -n ", forks, " copy"))
			inEach("copy", forks, forks, func(name string) { b.exec(name, "true") })
		})
		clean(b)
		old.exec("box", smallCommand)
		released.time(func() {
			inEach("copy", forks, forks, func(name string) { old.write("box/ctl", "fork "+name); old.exec(name, "true") })
		})
		clean(old)
	}
	faster("32 forks + commands", now, released, 4)
}

// releasedBinaries returns the folder that make test-hosts has filled, or builds them from git's history.
func releasedBinaries(b *testing.B) string {
	const release = "599b804"
	cache, err := image.DefaultDir()
	must(b, err)
	dir := filepath.Join(cache, "released-"+release)
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		dir = b.TempDir()
		runTool(b, "sh", "-ec", `git -C ../.. archive "$0" | tar -xC "$1"; make -sC "$1" build`, release, dir)
	}
	return filepath.Join(dir, "bin")
}

// BenchmarkDaemonShare splits the time of a VM's fork by the daemon's own clocks.
// There is no standby, so each fork starts a VMM.
func BenchmarkDaemonShare(tb *testing.B) {
	b := newBenchWith(tb, "no_spare = true")
	var whole, guest, share, start series
	for range rounds {
		b.exec("box", smallCommand)
		before := b.metrics()
		took := timed(func() { b.write("box/ctl", "fork copy") })
		after := b.metrics()
		spent := func(name string) float64 { return 1000 * (after[name] - before[name]) }
		onGuest, onVMM := spent(`harness_wait_seconds_total{for="guest"}`), spent(`harness_wait_seconds_total{for="vmm_start"}`)
		whole, guest = append(whole, took), append(guest, onGuest)
		share, start = append(share, took-onGuest-onVMM), append(start, spent("harness_vmm_start_seconds_total"))
		b.exec("copy", "true")
		b.remove("copy")
	}
	figure("fork", fmt.Sprintf("%.0f ms, of which %.0f ms wait for guests", whole.median(), guest.median()))
	atMost("daemon, against VMM", share, start, 0.5)
}

func (b bench) metrics() map[string]float64 {
	get := exec.Command("curl", "-fsS", "--noproxy", "*", "--unix-socket", filepath.Join(b.home, "daemon.sock"), "http://localhost/metrics")
	text, err := get.Output()
	must(b, err)
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		var name string
		var value float64
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			values[name] = value
		}
	}
	return values
}

// BenchmarkCrowd commits in one container among 5 idle forks, and then among 500.
// Each commit takes turns with one of a second daemon that has only 5, which tells
// what the others cost the daemon from what they cost the host.
func BenchmarkCrowd(tb *testing.B) {
	const few, watch = 5, 5 * time.Second
	many := 500
	_, _ = fmt.Sscan(os.Getenv("HARNESS_BENCH_FORKS"), &many) // if it is set
	b := newRootBench(tb, fmt.Sprintf("a commit among %d idle container forks, and among %d", many, few))
	control := newRootBench(tb, "")
	addForks := func(b bench, prefix string, count int) {
		b.write("box/ctl", fmt.Sprint("fork -n ", count, " ", prefix))
		inEach(prefix, count, runtime.NumCPU(), func(name string) { b.exec(name, smallCommand) })
	}
	commits := func() (ours, theirs series) {
		runTool(b, "sync") // the forks' first writes are no part of being idle
		for range 3 * rounds {
			b.exec("first-1", smallCommand)
			ours.time(func() { b.write("first-1/ctl", "commit") })
			control.exec("first-1", smallCommand)
			theirs.time(func() { control.write("first-1/ctl", "commit") })
		}
		return ours, theirs
	}
	for _, b := range []bench{b, control} {
		b.write("ctl", "create box backend=container")
		addForks(b, "first", few)
	}
	before, _ := commits()
	free := b.numberAfter("MemAvailable:", "/proc/meminfo")
	took := timed(func() { addForks(b, "more", many-few) })
	among, beside := commits()
	used := float64(free-b.numberAfter("MemAvailable:", "/proc/meminfo")) / 1024 / float64(many-few)

	all := b.descendantsOf(b.daemonPID())
	began, cpu := time.Now(), b.cpuTime(all...)
	time.Sleep(watch)
	cores := float64(b.cpuTime(all...)-cpu) / float64(time.Since(began))
	running := int(b.metrics()[`harness_sandboxes{state="running"}`]) - 1 // less their source
	inEach("more", many-few, runtime.NumCPU(), func(name string) {
		if got := b.exec(name, "wc -l </root/dates"); got != "1\n" {
			b.Errorf("%s printed %q", name, got)
		}
	})

	verdict("idle forks", fmt.Sprintf("%d made in %.0f s; %.0f MiB each, and %.3f of a core in all", running, took/1000, used, cores),
		"500 run", running >= 500 && !b.Failed())
	atMost("commit, against before", among, before, 1.5)
	atMost("commit, against beside", among, beside, 1.5)
}

// descendantsOf includes the process itself.
func (b bench) descendantsOf(pid int) []int {
	all := []int{pid}
	for _, child := range b.childrenOf(pid) {
		all = append(all, b.descendantsOf(child)...)
	}
	return all
}
