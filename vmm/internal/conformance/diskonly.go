package conformance

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/rig"
	"harness/vmm"
)

// RunDiskOnly checks a back end whose captures hold no memory: all the cases
// that are not about memory or the guest's own kernel, and what takes their place.
func RunDiskOnly(t *testing.T, b vmm.Backend) {
	if _, err := b.Restore(t.Context(), vmm.Spec{}, nil); !b.Platform().DiskOnly() || !errors.Is(err, syscall.ENOTSUP) {
		t.Fatalf("%+v answered a restore with %v", b.Platform(), err)
	}
	run(t, rebooting{b, vmm.Kernel{Initrd: rig.Kernel(t).Initrd}}, []testCase{
		{"BootBringsBackTheDisk", bootBringsBackTheDisk},
		{"BootsAreIndependent", bootsAreIndependent},
		{"CaptureStopsProcesses", captureStopsProcesses},
		{"LinkContinuesAcrossCaptures", linkContinuesAcrossCaptures},
		{"FlushReachesTheDisk", flushReachesTheDisk},
		{"DeletionReachesTheDisk", deletionReachesTheDisk},
		{"KillIsQuiet", killIsQuiet},
		{"KilledVMMIsReported", killedVMMIsReported},
		{"KillEndsAPausedMachine", killEndsAPausedMachine},
		{"KillEndsAnInitThatWaitsForItself", killEndsAnInitThatWaitsForItself},
		{"JobsAreConfined", jobsAreConfined},
		{"MemoryIsLimited", memoryIsLimited},
		{"UsageFollowsTheGuest", usageFollowsTheGuest},
		{"ProcessesAreLimited", processesAreLimited},
	})
}

// rebooting goes back to a snapshot as the daemon does for such a back end.
type rebooting struct {
	vmm.Backend
	kernel vmm.Kernel
}

func (r rebooting) Restore(ctx context.Context, spec vmm.Spec, _ []byte) (vmm.Machine, error) {
	return r.Boot(ctx, spec, r.kernel)
}

func bootBringsBackTheDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	for generation := 1; generation <= 3; generation++ {
		n := strconv.Itoa(generation)
		v.sh("echo " + n + " >/note; chown " + n + ":65535 /note") // the capture must sync it
		s := v.commit()
		v.sh("echo later >/note; sync /note")
		v.Kill()
		v = b.restore(t, s)
		v.expect("cat /note; stat -c %u:%g /note", n+"\n"+n+":65535")
	}
}

func bootsAreIndependent(t *testing.T, b *bench) {
	source := b.restore(t, b.template)
	source.sh("echo shared >/note")
	s := source.commit()
	machines := []*vm{source, b.restore(t, s), b.restore(t, s)}
	users := map[string]bool{}
	for i, v := range machines {
		v.sh("echo " + strconv.Itoa(i) + " >>/note; sync /note")
		users[v.sh("cat /proc/self/uid_map")] = true
	}
	if len(users) != len(machines) {
		t.Errorf("machines share users of the host: %v", users)
	}
	for i, v := range machines {
		v.expect("cat /note", "shared\n"+strconv.Itoa(i))
		v.Kill()
	}
	b.restore(t, s).expect("cat /note", "shared")
}

func captureStopsProcesses(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	before := v.disk.syncs.Load()
	v.start("while :; do date | dd of=/now conv=fsync; done", false)
	v.await("the disk to be used", func() bool { return v.disk.syncs.Load() > before })
	capture, _ := v.capture()
	before = v.disk.syncs.Load()
	time.Sleep(200 * time.Millisecond)
	if v.disk.syncs.Load() != before {
		t.Error("a job ran in a paused machine")
	}
	v.resume(capture)
	v.await("the job to go on", func() bool { return v.disk.syncs.Load() > before })
}

func linkContinuesAcrossCaptures(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	load := startLoad(v)
	var last snapshot
	for range 3 {
		load.awaitProgress(v)
		last = v.commit()
		load.awaitProgress(v)
		v.client.Suspend()
		v.capture()
		must(t, v.Resume(v.ctx))
		must(t, v.client.Continue(v.ctx, v.Dial))
	}
	load.stop(v)
	b.restore(t, last).sh("test -e /block")
}

func deletionReachesTheDisk(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	before := v.disk.zeroed.Load()
	v.sh("head -c 4194304 /dev/urandom | dd of=/data conv=fsync; rm /data")
	v.commit()
	v.await("the file's blocks to be discarded", func() bool { return v.disk.zeroed.Load()-before >= 4<<20 })
}

func killEndsAPausedMachine(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.start("while :; do date >>/dates; done", false)
	v.capture()
	v.Kill()
	must(t, v.Err())
}

// A stalled folder never finishes a lookup.
type stalled struct {
	*shelf
	asked, over chan struct{}
}

func (s stalled) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	select {
	case s.asked <- struct{}{}:
	case <-s.over:
	}
	<-s.over
	return nil, fs.Attr{}, syscall.ENOENT
}

// Init looks for a job's folder through the FUSE server that it is itself.
func killEndsAnInitThatWaitsForItself(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	share := stalled{b.shelf, make(chan struct{}), make(chan struct{})}
	defer close(share.over)
	must(t, v.client.Mount(v.ctx, "/share", share))
	answered := make(chan error, 1)
	go func() {
		_, err := v.client.Start(v.ctx, guest.Command{ID: "stalled", Args: []string{"true"}, Dir: "/share/slow"})
		answered <- err
	}()
	select {
	case <-share.asked:
	case err := <-answered:
		t.Fatalf("init answered %v without asking the share", err)
	}
	v.Kill()
}

func jobsAreConfined(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.expect(`awk '/^(CapEff|CapBnd|NoNewPrivs|Seccomp):/ { printf "%s ", $2 }' /proc/self/status`, "00000000a00425fb 00000000a00425fb 1 2")
	v.expect(`awk '{ print $1, ($2 > 65535), $3 }' /proc/self/uid_map /proc/self/gid_map`, "0 1 65536\n0 1 65536")
	v.expect(`cat /proc/sys/user/max_user_namespaces; ls /sys/class/net`, "0\neth0\nlo")
	// The last mount at a place is the one that shows. Single files are devices.
	v.expect(`awk '{ mode[$2] = substr($4, 1, 2) } END { for (dir in mode) if (mode[dir] == "rw") print dir }' /proc/mounts |
		while read -r dir; do [ ! -d $dir ] || echo $dir; done | sort | xargs`, "/ /dev/mqueue /dev/pts /dev/shm /proc /run")
	for _, forbidden := range []string{"mount -t tmpfs none /mnt", "unshare -U true", "ip link set eth0 down", "mknod /null c 1 3", "cat /proc/1/environ"} {
		v.expect("type "+strings.Fields(forbidden)[0]+" >/dev/null; "+forbidden+" 2>/dev/null || echo refused", "refused")
	}
}

func memoryIsLimited(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	v.expect(`dd if=/dev/zero of=/dev/null bs=256M count=1 & wait $! 2>/dev/null || echo $?`, "137")
	v.sh("true")
}

func processesAreLimited(t *testing.T, b *bench) {
	v := b.boot(t, 2, 2<<30)
	// The shell ends at the first fork that fails. Its children share its memory.
	const script = "mkfifo /run/never; n=0; while [ $n -lt 4200 ]; do read x </run/never & n=$((n + 1)); done"
	hog, err := v.client.Start(v.ctx, guest.Command{ID: "hog", Script: []byte(script)})
	must(t, err)
	var said strings.Builder
	if _, err := hog.Copy(&said, &said); err != nil || !strings.Contains(said.String(), "can't fork") {
		t.Fatalf("4200 processes were started: %v, %s", err, &said)
	}
	must(t, v.client.Signal(v.ctx, "hog", syscall.SIGKILL))
	v.commit()
	v.await("room for a process", func() bool {
		exit, err := v.start("true", false).Copy(io.Discard, io.Discard)
		return err == nil && exit == guest.Exit{}
	})
}
