package guest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest"
)

func testSystem(t *testing.T, b *box) {
	equal(t, b.Init().Version, 1)
	equal(t, b.Init().Kernel, b.sh(t, "uname -r"))
	equal(t, b.sh(t, "awk '{print $2 \":\" $3}' /proc/mounts | xargs"),
		"/:ext4 /proc:proc /sys:sysfs /dev:devtmpfs /dev/pts:devpts /dev/shm:tmpfs /dev/mqueue:mqueue /run:tmpfs /sys/fs/cgroup:cgroup2 "+
			b.sh(t, "realpath /lib/modules/*")+":fuse.share")
	equal(t, b.sh(t, "hostname; hostname -i; stat -c %a /tmp; echo ok > /dev/stdout"), "box\n127.0.1.1\n1777\nok")
	b.sh(t, "ping -c 1 localhost; ping -6 -c 1 localhost")
	equal(t, b.sh(t, "hostname -f; cat /etc/hostname; nslookup 127.0.1.1 | grep -o 'name = .*'"), "box\nbox\nname = box")
	equal(t, b.sh(t, "cd /proc/sys; cat fs/inotify/max_user_watches fs/inotify/max_user_instances vm/max_map_count | xargs"), "1048576 8192 1048576")
	b.sh(t, "cmp /etc/mtab /proc/mounts")
	// The kernel refuses this inside a chroot.
	b.sh(t, "unshare -U true")
	b.sh(t, "grep -q ^0::/harness/job- /proc/self/cgroup")
	equal(t, b.sh(t, "cat /proc/self/timerslack_ns /proc/self/oom_score_adj"), "50000\n0")
	b.sh(t, "[ $(cat /sys/fs/cgroup/harness/pids.max) -lt $(cat /proc/sys/kernel/threads-max) ]")
	b.sh(t, "(true &); (true &)")
	b.await(t, "! grep -l 'State:.Z' /proc/[0-9]*/status")
	testHostSleep(t, b)
}

// testHostSleep sets the guest's clock back, as a host's sleep leaves it, and
// sends the thaw with which the client then corrects it.
func testHostSleep(t *testing.T, b *box) {
	before := time.Now().Unix()
	b.sh(t, fmt.Sprintf("date -s @%d", before-3600))
	check(t, b.Thaw(within(t)))
	b.await(t, fmt.Sprintf("[ $(date +%%s) -ge %d ]", before))
}

func (b *box) root() ninep.Tree {
	return ninep.Root(func(ctx context.Context) (*ninep.Client, func(), error) {
		files, err := b.Files(ctx)
		return files, func() {}, err
	})
}

func (b *box) create(t testing.TB, name string) fs.Handle {
	t.Helper()
	_, handle, err := b.root().Create(within(t), name, os.O_RDWR, 0o644)
	check(t, err)
	return handle
}

func testFiles(t *testing.T, b *box) {
	handle := b.create(t, "note")
	_, err := handle.(fs.Writer).Write(within(t), []byte("from the host"), 0)
	check(t, err)
	check(t, handle.Close())
	for _, size := range []int64{13, 14} {
		_, attr, err := b.root().Lookup(within(t), "note")
		check(t, err)
		equal(t, attr.Size, size)
		equal(t, b.sh(t, "cat /note; echo >> /note"), "from the host")
	}

	b.sh(t, "mkdir /covered && mount -t tmpfs none /covered && touch /covered/file")
	for _, name := range []string{"proc", "sys", "dev", "run", "covered"} {
		node, _, err := b.root().Lookup(within(t), name)
		check(t, err)
		entries, err := node.(fs.Dir).List(within(t))
		check(t, err)
		equal(t, len(entries), 0)
	}
	b.sh(t, "umount /covered")
}

func testOutOfMemory(t *testing.T, b *box) {
	// Each fits alone. The first keeps its buffer while it waits to write.
	b.run(t, script("dd if=/dev/zero bs=130M count=1 | { head -c 1; dd if=/dev/zero of=/dev/null bs=130M count=1; true; }"))
	b.sh(t, "dmesg | grep 'Killed process .* (dd)'")
}

func testVandalism(t *testing.T, b *box) {
	b.sh(t, "for s in HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STOP SYS; do kill -$s 1; done")
	victim := b.start(t, guest.Command{ID: "victim", Args: []string{"sleep", "1000"}})
	b.sh(t, "kill -9 -1")
	equal(t, finish(t, victim).exit, guest.Exit{Signal: syscall.SIGKILL})

	// A busy mount point is the one thing that rm can't take.
	b.sh(t, `mkdir /keep && mount -t tmpfs none /keep && cp /bin/busybox /keep && mount -o remount,ro /keep`)
	b.run(t, script("rm -rf /* 2>/dev/null"))
	equal(t, b.run(t, args("ls")).exit, guest.Exit{Code: 127})
	equal(t, b.run(t, args("/keep/busybox", "ls", "/")).stdout, "dev\nkeep\nlib\nproc\nrun\nsys\n")
	check(t, b.Freeze(within(t)))
	b.wake(t, "box")
}

func testShutdown(t *testing.T, b *box) {
	// The vandals took /dev/null, without which a shell starts nothing in the background.
	equal(t, b.run(t, args("/keep/busybox", "mknod", "/dev/null", "c", "1", "3")).exit, guest.Exit{})
	const lastWords = `trap 'echo saved > /last; exit' TERM; trap '' HUP; echo ready; /keep/busybox sleep 1000 & wait`
	screen := watch(b.start(t, guest.Command{ID: "last", Args: []string{"/keep/busybox", "sh", "-c", lastWords}}))
	screen.expect(t, "ready")
	check(t, b.Freeze(within(t)))
	check(t, b.Shutdown(within(t)))
	b.vm.Kill()
	equal(t, b.readCleanDisk(t, "/last"), "saved\n")
}

// readCleanDisk reads a file from a disk that must need no journal and no repair.
func (b *box) readCleanDisk(t testing.TB, path string) string {
	t.Helper()
	tool := func(name string, words ...string) string {
		t.Helper()
		out, err := exec.CommandContext(within(t), "/sbin/"+name, append(words, b.spec.Disk)...).Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		return string(out)
	}
	equal(t, strings.Contains(tool("dumpe2fs", "-h"), "needs_recovery"), false)
	tool("e2fsck", "-fn")
	return tool("debugfs", "-R", "cat "+path)
}
