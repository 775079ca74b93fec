// Package soak puts a real daemon and real guests through the faults that
// docs/faults.md lists. As it is, it makes a short run; -full makes a long one.
//
// The seed fixes each client's moves and each fault's delay. How they interleave
// is up to the host, so a failure may take a few runs of its seed to come back.
package soak

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	full = flag.Bool("full", false, "make the long run")
	seed = flag.Uint64("seed", 1, "of every random choice")
)

func TestSoak(t *testing.T) {
	t.Logf("seed %d", *seed)
	// Whatever outlives a daemon becomes this process's child, and so is seen.
	must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	warm := warmHome(t)
	part := func(name string, test func(*testing.T, *daemon)) {
		t.Run(name, func(t *testing.T) { test(t, newDaemon(t, warm)) })
	}
	part("model", testModel)
	part("kills", testKills)
	part("power", testPowerLoss)
	part("full-disk", testFullDisk)
	part("flips", testFlippedBits)
	part("guests", testGuests)
	part("crowd", testCrowd)
	if *full {
		part("old-inits", testOldInits)
		t.Run("gvisor", testOnGvisor)
	}
}

// testOnGvisor leaves out the faults of the home's disk. The host's kernel mounts
// these guests' disks, so such a fault could stall the machine that runs the test.
func testOnGvisor(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("gVisor needs root")
	}
	d := newDaemon(t, "")
	must(t, os.WriteFile(filepath.Join(d.home, "config.toml"), []byte(`backend = "gvisor"`), 0o600))
	warm := d.warmUp()
	t.Run("model", func(t *testing.T) { testModel(t, newDaemon(t, warm)) })
	t.Run("kills", func(t *testing.T) { testKills(t, newDaemon(t, warm)) })
}

// warmHome returns a home that has the template, so that it boots only once.
func warmHome(t *testing.T) string {
	if inherited := os.Getenv(inheritedHome); inherited != "" {
		return inherited
	}
	return newDaemon(t, "").warmUp()
}

func (d *daemon) warmUp() (home string) {
	d.start()
	d.create("warm")
	d.tell("", "rm warm")
	d.stop()
	return d.home
}

// rounds picks a count for the short run or the long one.
func rounds(short, long int) int {
	if *full {
		return long
	}
	return short
}

// dice gives each purpose a sequence of its own.
func dice(t *testing.T, purpose string) *rand.Rand {
	hash := fnv.New64()
	hash.Write([]byte(t.Name() + "/" + purpose))
	return rand.New(rand.NewPCG(*seed, hash.Sum64()))
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func noise(r *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return data
}

// patience is how long anything may take before it counts as stuck.
func patience() time.Duration {
	slow, _ := strconv.Atoi(os.Getenv("HARNESS_TEST_SLOW"))
	return 4 * time.Minute * time.Duration(max(slow, 1))
}

func eventually(t *testing.T, holds func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience()); ; time.Sleep(10 * time.Millisecond) {
		err := holds()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
