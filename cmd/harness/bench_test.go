package main

import (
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

	"harness/mountd/rig"
)

const (
	rounds       = 9
	ballast      = "head -c 268435456 /dev/urandom >/dev/shm/ballast"
	smallCommand = "date >>/root/dates"
	// Starting the next standby must not slow the baseline.
	standbyTime = 600 * time.Millisecond
)

// A bench drives a daemon through its mount, as a program would.
type bench struct {
	*testing.B
	site
	accel string
}

func newBench(b *testing.B) bench { return newBenchWith(b, "") }

// newBenchWith adds a line to the daemon's config.toml.
func newBenchWith(b *testing.B, setting string) bench {
	s := bench{B: b, site: newSite(b), accel: "tcg"}
	config := filepath.Join(s.home, "config.toml")
	settings, _ := os.ReadFile(config) // there need be none
	must(b, os.WriteFile(config, fmt.Appendln(settings, setting), 0o600))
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

// figure prints one that has no target.
func figure(what, figures string) { fmt.Printf("%-22s %s\n", what, figures) }

func speedup(ours, theirs series) string {
	return fmt.Sprintf("%.0f ms (%.0f to %.0f) against %.0f ms: %.1f times faster",
		ours.median(), slices.Min(ours), slices.Max(ours), theirs.median(), theirs.median()/ours.median())
}

func faster(what string, ours, theirs series, target float64) {
	verdict(what, speedup(ours, theirs), fmt.Sprintf("%g times", target), theirs.median()/ours.median() >= target)
}

// BenchmarkTimeTravel takes turns with stock QEMU, on 1 GiB guests that hold
// 256 MiB of random data, with one small command between commits.
func BenchmarkTimeTravel(tb *testing.B) {
	b, spareless := newBench(tb), newBenchWith(tb, "no_spare = true")
	baseline := newStock(b, b.accel)
	var create, coldCreate, boot series
	for range 5 {
		create.time(func() { b.write("ctl", "create new"); b.exec("new", "true") })
		b.write("ctl", "rm new")
		time.Sleep(time.Second) // making the next spare must not slow the others
		coldCreate.time(func() { spareless.write("ctl", "create new"); spareless.exec("new", "true") })
		spareless.write("ctl", "rm new")
		var vm *stockVM
		boot.time(func() { vm = baseline.start(""); vm.run("true") })
		vm.run("sync")
		vm.kill()
	}

	vm := baseline.start("")
	vm.run(ballast)
	vm.savevm("ballast")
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
		savevm.time(func() { vm.savevm(fmt.Sprint("round", round)) })
	}

	// No commit has been restored before, so its pages come cold from the store.
	// Each checkout also saves the state that it leaves, which loadvm does not.
	var checkout, loadvm series
	for round := range rounds {
		checkout.time(func() { b.write("box/ctl", fmt.Sprint("checkout round", round)); b.exec("box", "true") })
		time.Sleep(standbyTime)
		loadvm.time(func() { vm.loadvm(fmt.Sprint("round", round)); vm.run("true") })
	}
	vm.kill()

	// A fork is of this instant, so it includes a capture. The baseline only
	// loads a snapshot that it has, and does not even copy its disk.
	var fork, newProcess series
	for round := range rounds {
		b.exec("box", smallCommand)
		fork.time(func() { b.write("box/ctl", "fork copy"); b.exec("copy", "true") })
		b.write("ctl", "rm copy")
		time.Sleep(standbyTime)
		newProcess.time(func() { vm = baseline.start(fmt.Sprint("round", round)); vm.run("true") })
		vm.kill()
	}

	faster("commit, durable", commit, savevm, 25)
	verdict("stored by a commit", fmt.Sprintf("%.0f KiB (%.0f to %.0f)", stored.median(), slices.Min(stored), slices.Max(stored)),
		"at most 512 KiB", stored.median() <= 512)
	if b.accel == "kvm" {
		faster("checkout + command", checkout, loadvm, 2)
		faster("fork + command", fork, newProcess, 3)
	} else {
		// Most of an emulated restore is QEMU translating the guest's code again.
		figure("checkout + command", speedup(checkout, loadvm))
		figure("fork + command", speedup(fork, newProcess))
	}
	faster("create + command", create, boot, 15)
	fmt.Printf("That create took the spare. With none it is %.0f ms (%.0f to %.0f): %.1f times faster.\n",
		coldCreate.median(), slices.Min(coldCreate), slices.Max(coldCreate), boot.median()/coldCreate.median())
}
