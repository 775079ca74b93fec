package soak

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
)

const chunkSize = 4096

// A sample is a commit with noise on its disk and in its memory, which is
// stored as it is and so can be found in a pack.
type sample struct {
	id      string
	blobs   map[string][]byte // by their paths in the guest
	digests map[string]string // of the commit's own files
}

func testFlippedBits(t *testing.T, sound *daemon) {
	s := sound.makeSample(dice(t, "noise"))
	damaged := func(name string, damage func(*daemon, *rand.Rand)) {
		t.Run(name, func(t *testing.T) { damage(newDaemon(t, sound.home), dice(t, "faults")) })
	}
	for _, path := range sorted(s.blobs) {
		damaged(path[strings.LastIndex(path, "/")+1:], func(d *daemon, r *rand.Rand) { s.flipInBlob(d, r, path) })
	}
	for range rounds(0, 6) {
		damaged("packs", func(d *daemon, r *rand.Rand) {
			for range 1 + r.IntN(4) {
				flipAnywhere(d.t, r, d.storeFiles("packs/*"))
			}
			d.start()
			s.readsTrue(d)
		})
	}
	for range rounds(1, 6) {
		damaged("index", s.flipInIndex)
	}
}

func (d *daemon) makeSample(r *rand.Rand) sample {
	s := sample{blobs: map[string][]byte{"/root/disk": noise(r, 16*chunkSize), "/run/memory": noise(r, 16*chunkSize)}, digests: map[string]string{}}
	d.start()
	d.create("box")
	must(d.t, tree{d}.write("box", "disk", s.blobs["/root/disk"]))
	must(d.t, tree{d}.write("box", "memory", s.blobs["/run/memory"]))
	// The zeros go over the pages that cached the disk's blob.
	d.run("box", "mv memory /run; sync; echo 1 >/proc/sys/vm/drop_caches; head -c 25000000 /dev/zero >/run/zeros")
	d.tell("box", "commit")
	box, err := get[sandbox](d, "/sandboxes/box")
	must(d.t, err)
	s.id = box.Head
	for _, name := range []string{"state", "fs/root/disk", "memory", "disk"}[:rounds(2, 4)] {
		s.digests[name], err = s.digestOf(d, name)
		must(d.t, err)
	}
	d.tell("", "gc")
	d.stop()
	return s
}

func (s sample) digestOf(d *daemon, name string) (string, error) {
	defer d.watch("reading " + name)()
	file, err := os.Open(tree{d}.path("box/commits", s.id, name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func flip(t *testing.T, r *rand.Rand, path string, data []byte, at int) {
	data[at] ^= 1 << r.IntN(8)
	must(t, os.WriteFile(path, data, 0o600))
}

func flipAnywhere(t *testing.T, r *rand.Rand, paths []string) (path string) {
	path = pick(r, paths)
	data, err := os.ReadFile(path)
	must(t, err)
	flip(t, r, path, data, r.IntN(len(data)))
	return path
}

func (s sample) flipInBlob(d *daemon, r *rand.Rand, blob string) {
	chunk := s.blobs[blob][r.IntN(16)*chunkSize:][:chunkSize]
	for _, path := range d.storeFiles("packs/*") {
		data, err := os.ReadFile(path)
		must(d.t, err)
		if at := bytes.Index(data, chunk); at >= 0 {
			flip(d.t, r, path, data, at+r.IntN(chunkSize))
		}
	}
	d.start()
	report, refusals := s.readsTrue(d)
	if !strings.Contains(report, digest(chunk)) || !strings.Contains(report, s.id) {
		d.t.Errorf("check does not name chunk %s of commit %s: %s", digest(chunk), s.id, report)
	}
	if refusals[blob] == nil {
		d.t.Errorf("the guest read %s, which is damaged", blob)
	}
}

func (s sample) flipInIndex(d *daemon, r *rand.Rand) {
	path := flipAnywhere(d.t, r, d.storeFiles("index/*.sst"))
	if refusal := d.tryStart(); !strings.Contains(refusal, "damaged in "+path) {
		d.t.Fatalf("the daemon does not name %s: %s", path, refusal)
	}
	d.repair()
	d.start()
	if report, _ := s.readsTrue(d); report != "" {
		d.t.Errorf("after the repair, check says %s", report)
	}
}

// readsTrue has a reader and a guest read the sample. Each gets the right bytes
// or an error, and check accounts for every error. It ends the daemon.
func (s sample) readsTrue(d *daemon) (report string, refusals map[string]error) {
	refusals = map[string]error{}
	if err := (tree{d}).ctl("", "check"); errors.Is(err, syscall.EIO) {
		report = err.Error()
	} else {
		must(d.t, err)
	}
	for name, want := range s.digests {
		if got, err := s.digestOf(d, name); errors.Is(err, syscall.EIO) {
			refusals[name] = err
		} else if err != nil || got != want {
			d.t.Errorf("%s reads as %s (%v), and should as %s", name, got, err, want)
		}
	}
	for _, path := range sorted(s.blobs) {
		out, err := "", api{d}.ctl("box", "checkout -f "+s.id)
		if err == nil {
			out, err = api{d}.run("box", "sha256sum "+path)
		}
		if err != nil {
			refusals[path] = err
		} else if !strings.HasPrefix(out, digest(s.blobs[path])) {
			d.t.Errorf("the guest was handed a wrong %s", path)
		}
	}
	if len(refusals) > 0 && !strings.Contains(report, s.id) {
		d.t.Errorf("there were the errors %v, and check said %q", refusals, report)
	}
	d.t.Logf("check named %d places, and these failed: %v", strings.Count(report, "is damaged,"), refusals)
	d.kill()
	return report, refusals
}
