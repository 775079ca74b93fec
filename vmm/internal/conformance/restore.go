package conformance

import (
	"strconv"
	"testing"
)

// mountRAM gives a guest files that live in its memory alone.
const mountRAM = "ln -sfn /dev/shm /ram; "

const dropCaches = "sync; echo 3 >/proc/sys/vm/drop_caches; "

func restoreBringsBackMemoryAndDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.sh(mountRAM + "echo 0 >/ram/note; echo 0 >/note")
	// Each generation is restored from the one before.
	for generation := 1; generation <= 3; generation++ {
		n := strconv.Itoa(generation)
		v.sh("echo " + n + " | tee /ram/note /note; sync")
		s := v.commit()
		v.sh("echo later | tee /ram/note /note; sync")
		v.Kill()
		v = b.restore(t, s)
		v.expect(dropCaches+"cat /ram/note /note", n+"\n"+n)
	}
}

func restoresAreIndependent(t *testing.T, b *bench) {
	source := b.restore(t, b.template)
	source.sh(mountRAM + "echo shared | tee /ram/note /note; sync")
	s := source.commit()
	machines := []*vm{source, b.restore(t, s), b.restore(t, s)}
	for i, v := range machines {
		v.sh("echo " + strconv.Itoa(i) + " | tee -a /ram/note /note; sync")
	}
	for i, v := range machines {
		own := "shared\n" + strconv.Itoa(i)
		v.expect(dropCaches+"cat /ram/note /note", own+"\n"+own)
		v.Kill()
	}
	b.restore(t, s).expect(dropCaches+"cat /ram/note /note", "shared\nshared")
}

func restoreIsLazy(t *testing.T, b *bench) {
	s := b.template
	s.memory = s.memory.clone() // a file that nobody has cached
	b.restore(t, s).sh("true")
	read := s.memory.bytesRead.Load()
	t.Logf("a restore and a command read %d KiB of memory", read>>10)
	if read == 0 || read > s.memory.size/2 {
		t.Errorf("a restore and a command read %d of the memory's %d bytes", read, s.memory.size)
	}
}

func badStateIsRefused(t *testing.T, b *bench) {
	state := b.template.state
	for name, bad := range map[string][]byte{"empty": nil, "foreign": []byte("this is no device state"), "cut short": state[:len(state)/2]} {
		v := b.prepare(t, b.template)
		machine, err := b.backend.Restore(v.ctx, v.spec, bad)
		if err == nil {
			machine.Kill()
		}
		if err == nil || v.ctx.Err() != nil {
			t.Errorf("restoring state that is %s gave %v", name, err)
		}
	}
}

// largeMachine has memory on both sides of the hole below 4 GiB.
func largeMachine(t *testing.T, b *bench) {
	const size = 4352 << 20
	v := b.boot(t, 2, size)
	v.sh(mountRAM + "head -c 1048576 /dev/urandom >/ram/data")
	v = v.swap()
	sum := v.sh("cat /ram/data /ram/data >/ram/more; md5sum /ram/*")
	v = v.swap()
	v.expect("grep -c ^processor /proc/cpuinfo", "2")
	v.expect("taskset 1 md5sum /ram/data; taskset 2 md5sum /ram/more", sum)
	kib, err := strconv.Atoi(v.sh("awk '/MemTotal/ { print $2 }' /proc/meminfo"))
	must(t, err)
	if kib<<10 < size*9/10 {
		t.Errorf("the guest has %d KiB of memory", kib)
	}
}
