package conformance

import (
	"bytes"
	"testing"
)

func flushReachesTheDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	before := v.disk.syncs.Load()
	v.sh("printf 'a note %s' 'worth keeping' | dd of=/note conv=fsync")
	if v.disk.syncs.Load() == before {
		t.Error("the guest's fsync did not sync the disk file")
	}
	disk := make([]byte, diskSize)
	_, err := v.disk.ReadAt(disk, 0)
	must(t, err)
	if !bytes.Contains(disk, []byte("a note worth keeping")) {
		t.Error("what the guest synced is not in the disk file")
	}

	// A frozen filesystem has been flushed, so a commit need not pay for that twice.
	must(t, v.client.Freeze(v.ctx))
	before = v.disk.syncs.Load()
	v.capture()
	t.Logf("capturing a frozen guest synced the disk %d times", v.disk.syncs.Load()-before)
}

func discardReachesTheDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	before := v.disk.zeroed.Load()
	v.sh("head -c 4194304 /dev/urandom >/data; sync; rm /data; sync; fstrim /")
	// fstrim passes over what ext4 is already discarding in the background.
	v.await("the file's blocks to be discarded", func() bool { return v.disk.zeroed.Load()-before >= 4<<20 })
	if v.sh("cat /sys/block/vda/queue/write_zeroes_max_bytes") == "0" {
		t.Error("the guest can't ask for zeros to be written")
	}
}

func fullDiskDelaysWrites(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.sh("head -c 1048576 /dev/urandom >/dev/shm/data; sync")
	for _, swap := range []bool{false, true} {
		job := v.start("read -r line || true; dd if=/dev/shm/data of=/data bs=65536 conv=fsync", true)
		disk, before := v.disk, v.disk.refused.Load()
		disk.full.Store(true)
		must(t, job.CloseInput())
		v.await("a write to be refused", func() bool { return disk.refused.Load() > before })
		if swap {
			// The write that waits is part of the capture.
			v = v.swap()
		}
		disk.full.Store(false)
		v.finish(job)
		v.sh(b.dropCaches() + "cmp /data /dev/shm/data; rm /data; sync")
	}
}
