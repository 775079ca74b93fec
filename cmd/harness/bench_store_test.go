package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"harness/cas"
)

const (
	gibibyte = 1 << 30
	newData  = "dd if=/dev/urandom of=/root/data bs=1M count=1024 iflag=fullblock 2>/dev/null && sync"
)

// BenchmarkBulkCommit commits a sandbox that has written 1 GiB of random data,
// much of which is in its memory too. restic then backs that file up, from the
// page cache into a new repository on the same disk.
func BenchmarkBulkCommit(tb *testing.B) {
	b := newBench(tb)
	var commit, backup series
	for range 3 {
		b.write("ctl", "create bulk")
		b.exec("bulk", newData)
		runTool(b, "sync")
		before := b.stored()
		commit.time(func() { b.write("bulk/ctl", "commit") })
		if grown := b.stored() - before; grown < gibibyte {
			b.Fatalf("the commit stored only %.0f bytes", grown)
		}

		dir := b.TempDir()
		runTool(b, "cp", b.path("bulk/head/fs/root/data"), dir)
		b.write("ctl", "rm bulk\ngc")
		b.restic(dir, "init")
		runTool(b, "sync")
		backup.time(func() { b.restic(dir, "backup", "data") })
		must(b, os.RemoveAll(dir))
	}
	faster("commit of 1 GiB", commit, backup, 2)
}

func (b bench) restic(dir string, args ...string) {
	restic := exec.Command("restic", args...)
	restic.Dir = dir
	restic.Env = append(os.Environ(), "RESTIC_REPOSITORY=repository", "RESTIC_CACHE_DIR=cache", "RESTIC_PASSWORD=bench")
	if output, err := restic.CombinedOutput(); err != nil {
		b.Fatalf("restic %s: %v\n%s", args[0], err, output)
	}
}

// BenchmarkDaemonMemory follows the daemon's resident set on a store that holds
// 10 GiB, and 2 GiB of garbage spread over all of its packs.
func BenchmarkDaemonMemory(tb *testing.B) {
	b := bench{B: tb, site: newSite(tb)}
	fillStore(b, filepath.Join(b.home, "store"))
	var peak int
	step := func(name string, run func()) {
		took := timed(run)
		most := b.takePeakResident()
		peak = max(peak, most)
		fmt.Printf("  %-14s %6.1f s, at most %d MiB\n", name, took/1000, most)
	}
	step("open", func() { b.start(b) })
	step("create", func() { b.write("ctl", "create box") })
	step("small commits", func() {
		for range 20 {
			b.exec("box", smallCommand)
			b.write("box/ctl", "commit")
		}
	})
	step("commit 1 GiB", func() { b.exec("box", newData); b.write("box/ctl", "commit") })
	step("used", func() { b.key("box/ctl", "used") })
	before := b.stored()
	step("gc", func() { b.write("ctl", "gc") })
	step("check", func() { b.write("ctl", "check") })
	after := b.stored()
	if after < 10*gibibyte || before-after < gibibyte {
		b.Fatalf("the store held %.0f bytes before gc and %.0f after", before, after)
	}
	verdict("the daemon", fmt.Sprintf("%d MiB resident at most, with %.1f GiB stored, %.1f after gc", peak, before/gibibyte, after/gibibyte),
		"at most 300 MiB", peak <= 300)
}

// takePeakResident returns the most MiB that the daemon has had since the last call.
func (b bench) takePeakResident() int {
	field := func(path, name string) string {
		text, err := os.ReadFile(path)
		must(b, err)
		_, rest, _ := strings.Cut(string(text), name)
		return strings.TrimSuffix(strings.Fields(rest)[0], ",")
	}
	proc := "/proc/" + field(filepath.Join(b.home, "lock"), "pid ")
	kib, err := strconv.Atoi(field(proc+"/status", "VmHWM:"))
	must(b, err)
	must(b, os.WriteFile(proc+"/clear_refs", []byte("5"), 0))
	return kib >> 10
}

// fillStore keeps 10 GiB that do not compress, as a repo that is no sandbox's.
func fillStore(t testing.TB, dir string) {
	const size, piece = 12 * gibibyte, 2 << 20
	store, err := cas.Open(dir)
	must(t, err)
	tx := store.Begin()
	whole, err := tx.WriteTree(cas.Empty(size), size, noise{}, []cas.Extent{{Length: size}})
	must(t, err)
	var holes []cas.Extent
	for offset := int64(0); offset < size; offset += 6 * piece {
		holes = append(holes, cas.Extent{Offset: offset, Length: piece})
	}
	kept, err := tx.WriteTree(whole, size, zeros{}, holes)
	must(t, err)
	tx.SetState("filler", nil, []cas.Root{kept})
	must(t, tx.Commit())
	tx.Close()
	must(t, store.Close())
}

type (
	noise struct{}
	zeros struct{}
)

func (noise) ReadAt(p []byte, off int64) (int, error) {
	return rand.NewChaCha8(sha256.Sum256(binary.AppendVarint(nil, off))).Read(p)
}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}
