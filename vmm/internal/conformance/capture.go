package conformance

import (
	"bytes"
	"io"
	"testing"
	"time"

	"harness/vmm"
)

func changedBytes(c vmm.Capture) (n int64) {
	for _, e := range c.Changed {
		n += e.Length
	}
	return n
}

func unstoredPagesAreRepeated(t *testing.T, b *bench) {
	const ballast = 8 << 20
	v := b.restore(t, b.template)
	sum := v.sh("head -c 8388608 /dev/urandom >/dev/shm/data; md5sum /dev/shm/data")
	for range 2 {
		lost, _ := v.capture()
		if n := changedBytes(lost); n < ballast {
			t.Fatalf("an unstored capture lists %d bytes, want at least %d", n, ballast)
		}
		v.resume(lost)
	}
	s := v.commit()
	idle, _ := v.capture()
	if n := changedBytes(idle); n >= ballast {
		t.Errorf("the capture after a stored one lists %d bytes", n)
	}
	v.Kill()
	b.restore(t, s).expect("md5sum /dev/shm/data", sum)
}

func changedPagesRebuildTheMemory(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	load := startLoad(v)
	rounds := 20
	if testing.Short() {
		rounds = 5 // each reads all of memory twice, which is slow under the race detector
	}
	for round := range rounds {
		load.awaitProgress(v)
		capture, s := v.capture()
		// Whatever still writes to a paused guest's memory gets the time to.
		time.Sleep(20 * time.Millisecond)
		if differing := compareMemory(t, v, s.memory); len(differing) > 0 {
			t.Fatalf("capture %d: %d pages differ from the VMM's, the first at %#x", round, len(differing), differing[0])
		}
		v.resume(capture)
		if round%7 != 3 {
			v.store(s)
		}
	}
	load.stop(v)
}

// compareMemory lists the offsets of the pages of built that are not the VMM's.
func compareMemory(t *testing.T, v *vm, built *image) (differing []int64) {
	actual := v.bench.find(t, v.spec).Memory()
	const step = 1 << 20
	want, got := make([]byte, step), make([]byte, step)
	for off := int64(0); off < built.size; off += step {
		_, err := actual.ReadAt(want, off)
		must(t, err)
		_, err = built.ReadAt(got, off)
		must(t, err)
		for i := 0; i < step; i += vmm.PageSize {
			if !bytes.Equal(want[i:][:vmm.PageSize], got[i:][:vmm.PageSize]) {
				differing = append(differing, off+int64(i))
			}
		}
	}
	return differing
}

func linkContinuesAcrossCapturesAndSwaps(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	load := startLoad(v)
	for range 3 {
		load.awaitProgress(v)
		v.commit()
		load.awaitProgress(v)
		v = v.swap()

		// Dialling again is allowed even where the link was not lost.
		load.awaitProgress(v)
		v.client.Suspend()
		v.capture()
		must(t, v.Resume(v.ctx))
		must(t, v.client.Continue(v.ctx, v.Dial))
	}
	load.stop(v)
}

// backedUpOutputWaits has the guest's output fill every buffer on its way to the host.
func backedUpOutputWaits(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	for _, swap := range []bool{false, true} {
		job := v.start("read -r line || true; sleep 0.2; head -c 4194304 /dev/zero", true)
		must(t, job.CloseInput())
		time.Sleep(100 * time.Millisecond)
		v.client.Suspend()
		conn, err := v.Dial(v.ctx)
		must(t, err)
		time.Sleep(time.Second)
		if swap {
			v = v.swap()
		} else {
			_, s := v.capture()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			time.Sleep(100 * time.Millisecond)
			if !b.backend.Platform().MountsDisk() { // such a VMM maps no memory file to compare with
				if differing := compareMemory(t, v, s.memory); len(differing) > 0 {
					t.Fatalf("reading the link changed %d pages of a paused machine", len(differing))
				}
			}
			must(t, v.Resume(v.ctx))
			must(t, v.client.Continue(v.ctx, v.Dial))
		}
		conn.Close()
		if n := len(v.finish(job)); n != 4<<20 {
			t.Fatalf("%d bytes of output arrived", n)
		}
	}
}
