package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"harness/testdata/rig"
)

const (
	rounds       = 9
	ballast      = "head -c 268435456 /dev/urandom >/dev/shm/ballast"
	smallCommand = "date >>/root/dates"
)

// A bench drives a daemon through its mount, as a program would.
type bench struct {
	*testing.B
	site
	accel string
}

func newBench(b *testing.B) bench {
	s := bench{B: b, site: newSite(b), accel: "tcg"}
	s.start(b)
	doctor := exec.Command(rig.Binary(b, "harness"), "doctor")
	doctor.Env = s.env
	report, err := doctor.Output()
	must(b, err)
	if strings.Contains(string(report), "with KVM,") {
		s.accel = "kvm"
	}
	s.write("ctl", "create box")
	fmt.Printf("\nharness on %s, and stock QEMU, with %s; medians\n", s.key("box/ctl", "backend"), s.accel)
	return s
}

func (b bench) path(name string) string { return filepath.Join(b.mount, name) }

func (b bench) read(name string) string {
	text, err := os.ReadFile(b.path(name))
	must(b, err)
	return string(text)
}

func (b bench) write(name, line string) {
	if err := os.WriteFile(b.path(name), []byte(line+"\n"), 0); err != nil {
		b.Fatalf("%v: %s", err, b.read(filepath.Join(filepath.Dir(name), "err")))
	}
}

func (b bench) key(ctl, name string) string {
	_, rest, _ := strings.Cut("\n"+b.read(ctl), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// exec runs a script through to its exit, which must be 0, and returns its output.
func (b bench) exec(box, script string) string {
	file, err := os.OpenFile(b.path(box+"/exec"), os.O_RDWR, 0)
	must(b, err)
	defer file.Close()
	_, err = file.WriteString(script + "\n")
	must(b, err)
	output, err := io.ReadAll(file)
	if err != nil || strings.Contains(string(output), "harness: ") {
		b.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (b bench) stored() float64 {
	stored, err := strconv.ParseFloat(b.key("ctl", "stored"), 64)
	must(b, err)
	return stored
}

func timed(step func()) float64 {
	began := time.Now()
	step()
	return time.Since(began).Seconds() * 1000
}

// A series is the samples of one figure.
type series []float64

func (s *series) time(step func()) { *s = append(*s, timed(step)) }

func (s series) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// verdict prints a figure beside its target. A miss is a finding, not a failure.
func verdict(what, figures, target string, met bool) {
	fmt.Printf("%-22s %-62s target: %-24s %s\n", what, figures, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

func faster(what string, ours, theirs series, target float64) {
	ratio := theirs.median() / ours.median()
	verdict(what, fmt.Sprintf("%.0f ms (%.0f to %.0f) against %.0f ms: %.1f times faster", ours.median(), slices.Min(ours), slices.Max(ours), theirs.median(), ratio),
		fmt.Sprintf("%g times", target), ratio >= target)
}

// BenchmarkTimeTravel takes turns with stock QEMU, on 1 GiB guests that hold
// 256 MiB of random data, with one small command between commits.
func BenchmarkTimeTravel(tb *testing.B) {
	b := newBench(tb)
	baseline := newStock(b, b.accel)
	var create, boot series
	for range 5 {
		create.time(func() { b.write("ctl", "create new"); b.exec("new", "true") })
		b.write("ctl", "rm new")
		var vm *stockVM
		boot.time(func() { vm = baseline.start(""); vm.run("true") })
		vm.run("sync")
		vm.kill()
	}

	vm := baseline.start("")
	vm.run(ballast)
	vm.human("savevm ballast")
	b.exec("box", ballast)
	b.write("box/ctl", "commit ballast")
	var commit, stored, savevm series
	for round := range rounds {
		b.exec("box", smallCommand)
		before := b.stored()
		commit.time(func() { b.write("box/ctl", "commit") })
		stored = append(stored, (b.stored()-before)/1024)
		b.write("box/ctl", fmt.Sprint("branch round", round))
		vm.run(smallCommand)
		savevm.time(func() { vm.human(fmt.Sprint("savevm round", round)) })
	}

	// No commit has been restored before, so its pages come cold from the store.
	// Each checkout also saves the state that it leaves, which loadvm does not.
	var checkout, loadvm series
	for round := range rounds {
		checkout.time(func() { b.write("box/ctl", fmt.Sprint("checkout round", round)); b.exec("box", "true") })
		loadvm.time(func() { vm.human(fmt.Sprint("loadvm round", round)); vm.run("true") })
	}
	vm.kill()

	// A fork is of this instant, so it includes a capture. The baseline only
	// loads a snapshot that it has, and does not even copy its disk.
	var fork, newProcess series
	for round := range rounds {
		b.exec("box", smallCommand)
		fork.time(func() { b.write("box/ctl", "fork copy"); b.exec("copy", "true") })
		b.write("ctl", "rm copy")
		newProcess.time(func() { vm = baseline.start(fmt.Sprint("round", round)); vm.run("true") })
		vm.kill()
	}

	faster("commit, durable", commit, savevm, 10)
	verdict("stored by a commit", fmt.Sprintf("%.0f KiB (%.0f to %.0f)", stored.median(), slices.Min(stored), slices.Max(stored)),
		"at most 1024 KiB", stored.median() <= 1024)
	faster("checkout + command", checkout, loadvm, 1)
	faster("fork + command", fork, newProcess, 1.5)
	faster("create + command", create, boot, 8)
}

// BenchmarkFiles measures the tree against what lies beneath it.
func BenchmarkFiles(tb *testing.B) {
	b := newBench(tb)
	b.execOverhead()
	b.transfers()
	b.diffs()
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
	verdict("exec of true", fmt.Sprintf("%.1f ms, of which the guest takes %.1f: %.1f added", through.median(), inside.median(), added),
		"at most 5 ms added", added <= 5)
}

func (b bench) transfers() {
	const size = 128 << 20
	data, local, remote := make([]byte, size), filepath.Join(b.TempDir(), "large"), b.path("box/fs/root/large")
	_, _ = rand.Read(data)
	must(b, os.WriteFile(local, data, 0o600))
	vm := newStock(b, b.accel).start("")
	defer vm.kill()
	var in, out, rawIn, rawOut series
	for range 3 {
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

func (b bench) diffs() {
	var mounted, local, changes series
	commit := func() string {
		b.exec("box", smallCommand)
		b.write("box/ctl", "commit")
		return "box/commits/" + strings.TrimSpace(b.read("box/head/id"))
	}
	copies := []string{filepath.Join(b.TempDir(), "a"), filepath.Join(b.TempDir(), "b")}
	for _, copied := range copies {
		runTool(b, "cp", "-a", b.path(commit()+"/fs"), copied)
	}
	runTool(b, "sync")
	var again series
	for range 5 {
		// New commits each time, so that the first diff finds nothing cached.
		from, to := commit(), commit()
		changes.time(func() {
			if text := b.read(to + "/changes"); text != "M\t/root/dates\n" {
				b.Fatalf("changes is %q", text)
			}
		})
		mounted.time(func() { b.diff(b.path(from+"/fs"), b.path(to+"/fs")) })
		again.time(func() { b.diff(b.path(from+"/fs"), b.path(to+"/fs")) })
		local.time(func() { b.diff(copies[0], copies[1]) })
	}
	for what, ours := range map[string]series{"diff -r, first time": mounted, "diff -r, again": again} {
		ratio := ours.median() / local.median()
		verdict(what, fmt.Sprintf("%.0f ms against %.0f on cached local copies: %.1f times", ours.median(), local.median(), ratio), "at most 5 times", ratio <= 5)
	}
	ratio := local.median() / changes.median()
	verdict("changes, one file", fmt.Sprintf("%.1f ms: 1/%.0f of the local diff -r", changes.median(), ratio), "1/20", ratio >= 20)
}

func (b bench) diff(from, to string) {
	output, err := exec.Command("diff", "-r", "--no-dereference", from, to).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || strings.Count(string(output), "diff -r") != 1 {
		b.Fatalf("diff should find one file changed: %v\n%s", err, output)
	}
}
