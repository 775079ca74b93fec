package conformance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// dropCaches begins a script. A guest whose disk the host mounts has no such cache.
func (b *bench) dropCaches() string {
	if b.backend.Platform().MountsDisk() {
		return "sync; "
	}
	return "sync; echo 3 >/proc/sys/vm/drop_caches; "
}

func restoreBringsBackMemoryAndDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.sh("echo 0 >/dev/shm/note; echo 0 >/note")
	// Each generation is restored from the one before.
	for generation := 1; generation <= 3; generation++ {
		n := strconv.Itoa(generation)
		v.sh("echo " + n + " | tee /dev/shm/note /note; sync")
		s := v.commit()
		v.sh("echo later | tee /dev/shm/note /note; sync")
		v.Kill()
		v = b.restore(t, s)
		v.expect(b.dropCaches()+"cat /dev/shm/note /note", n+"\n"+n)
	}
}

func restoresAreIndependent(t *testing.T, b *bench) {
	source := b.restore(t, b.template)
	source.sh("echo shared | tee /dev/shm/note /note; sync")
	s := source.commit()
	machines := []*vm{source, b.restore(t, s), b.restore(t, s)}
	for i, v := range machines {
		v.sh("echo " + strconv.Itoa(i) + " | tee -a /dev/shm/note /note; sync")
	}
	for i, v := range machines {
		own := "shared\n" + strconv.Itoa(i)
		v.expect(b.dropCaches()+"cat /dev/shm/note /note", own+"\n"+own)
		v.Kill()
	}
	b.restore(t, s).expect(b.dropCaches()+"cat /dev/shm/note /note", "shared\nshared")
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
	v.sh("head -c 1048576 /dev/urandom >/dev/shm/data")
	v = v.swap()
	sum := v.sh("cat /dev/shm/data /dev/shm/data >/dev/shm/more; md5sum /dev/shm/data /dev/shm/more")
	v = v.swap()
	if cpus := strings.Count("\n"+v.sh("cat /proc/cpuinfo"), "\nprocessor"); cpus != 2 {
		t.Errorf("the guest has %d CPUs", cpus)
	}
	v.expect("taskset 1 md5sum /dev/shm/data; taskset 2 md5sum /dev/shm/more", sum)
	var kib int
	_, err := fmt.Sscanf(v.sh("cat /proc/meminfo"), "MemTotal: %d kB", &kib)
	must(t, err)
	if kib<<10 < size*9/10 {
		t.Errorf("the guest has %d KiB of memory", kib)
	}
}
