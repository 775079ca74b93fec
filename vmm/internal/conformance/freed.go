package conformance

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/fs"
	"harness/vmm"
)

// marked writes 32 MiB of one line, by which its pages can be told.
func marked(line string) string {
	return fmt.Sprintf("yes %[1]s | head -c 1048576 >/dev/shm/one; for i in $(seq 32); do cat /dev/shm/one; done >/dev/shm/%[1]s; rm /dev/shm/one; ", line)
}

// markedBytes counts the pages that are full of a line of 7 letters.
func (i *image) markedBytes(line string) (n int64) {
	page := bytes.Repeat([]byte(line+"\n"), vmm.PageSize/8)
	for _, data := range i.pages {
		if bytes.Equal(data, page) {
			n += vmm.PageSize
		}
	}
	return n
}

// privateBytes is the memory that the VMM shares with no file.
func (v *vm) privateBytes() (kib int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", findVMM(v.t, v.spec.Dir)))
	must(v.t, err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(rest, &kib)
	must(v.t, err)
	return kib << 10
}

// freedMemoryComesBack frees memory that is in the VMM's file, memory that is in a
// stored capture, and memory that no capture has seen. A guest reports only whole
// blocks of 2 MiB, so some of each stays.
func freedMemoryComesBack(t *testing.T, b *bench) {
	const each, mayStay = 32 << 20, 12 << 20
	v := b.boot(t, 1, 256<<20)
	sum := v.sh("head -c 1048576 /dev/urandom >/dev/shm/kept; md5sum /dev/shm/kept; " + marked("in-file"))
	v = v.swap()
	v.sh(marked("private"))
	if full := v.commit().memory; full.markedBytes("in-file") < each || full.markedBytes("private") < each {
		t.Fatal("a capture lacks what the guest holds")
	}
	before := v.privateBytes()
	v.sh(marked("passing") + "cd /dev/shm; rm in-file private passing")

	var dropped snapshot
	v.await("the guest to give its memory back", func() bool {
		time.Sleep(time.Second)
		capture, s := v.capture()
		dropped = s
		dropped.memory = s.memory.clone()
		v.apply(dropped.memory, capture.Reverted, newImage(s.memory.size, fs.Frozen))
		done := !slices.ContainsFunc([]string{"in-file", "private", "passing"}, func(line string) bool { return dropped.memory.markedBytes(line) > mayStay })
		if done {
			if differing := compareMemory(t, v, s.memory); len(differing) > 0 {
				t.Fatalf("%d pages differ from the VMM's, the first at %#x", len(differing), differing[0])
			}
		}
		v.resume(capture)
		v.store(s)
		return done
	})
	after := v.privateBytes()
	t.Logf("the VMM's private memory went from %d to %d MiB", before>>20, after>>20)
	if after > before-each+2*mayStay {
		t.Error("the VMM has kept it")
	}

	// What was given back can be used again, and is then captured again.
	again := v.sh(marked("another") + marked("onemore") + "md5sum /dev/shm/another /dev/shm/onemore")
	v = v.swap()
	v.expect("md5sum /dev/shm/kept /dev/shm/another /dev/shm/onemore", sum+"\n"+again)
	v.Kill()
	b.restore(t, dropped).expect(marked("another")+"md5sum /dev/shm/kept", sum)
}
