package guest_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/local"
	"harness/guest"
	"harness/mountd/rig"
)

func openLocal(t testing.TB, dir string) *local.Root {
	root, err := local.Open(dir)
	check(t, err)
	t.Cleanup(func() { check(t, root.Close()) })
	return root
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	check(t, err)
	equal(t, string(got), want)
}

func testShares(t *testing.T, b *box) {
	dir := t.TempDir()
	root := openLocal(t, dir)
	check(t, b.Mount(within(t), "/mnt/work", root))
	for _, bad := range []string{"work", "/", "/mnt/../x", "/mnt", "/mnt/work/in", "/proc", "/run"} {
		failsWith(t, b.Mount(within(t), bad, root), syscall.EINVAL)
	}
	failsWith(t, b.Mount(within(t), "/etc/hosts", root), syscall.ENOTDIR)
	failsWith(t, b.Unmount(within(t), "/etc/hosts"), syscall.ENOENT)

	b.sh(t, "cd /mnt/work; [ ! -e note ]")
	check(t, os.WriteFile(filepath.Join(dir, "note"), []byte("host\n"), 0o644))
	equal(t, b.sh(t, `set -e; cd /mnt/work; cat note; mkdir a; echo guest > a/x; mv a sub; ln sub/x hard
		ln -s /etc/hosts out; readlink out; cmp out /etc/hosts; cp /bin/busybox sh; printf '#!/mnt/work/sh\npwd\n' > /run/tool; chmod +x /run/tool`),
		"host\n/etc/hosts")
	holds(t, filepath.Join(dir, "hard"), "guest\n")

	// Each of these needs init's FUSE server between fork and exec.
	equal(t, b.run(t, guest.Command{Args: []string{"../sh", "-c", "cat x"}, Dir: "/mnt/work/sub"}), result{stdout: "guest\n"})
	equal(t, b.run(t, args("/run/tool")), result{stdout: "/root\n"})

	// A busy process is frozen inside the share, and keeps its folder and its open file.
	b.sh(t, `cd /mnt/work/sub; (exec 3> log; echo before >&3; until [ -e go ]; do cat x > /dev/null || touch /run/failed; done; echo after >&3; touch /run/left) &`)
	b.await(t, "[ -s /mnt/work/sub/log ]")
	for range 3 {
		check(t, b.Freeze(within(t)))
		check(t, b.Thaw(within(t)))
	}
	check(t, b.Freeze(within(t)))
	b.connect(t)
	check(t, b.Mount(within(t), "/mnt/work", root))
	b.wake(t, "box")
	check(t, os.WriteFile(filepath.Join(dir, "sub/go"), nil, 0o644))
	b.await(t, "[ -e /run/left ]")
	b.sh(t, "[ ! -e /run/failed ]")
	holds(t, filepath.Join(dir, "sub/log"), "before\nafter\n")

	check(t, b.Mount(within(t), "/mnt/work", openLocal(t, filepath.Join(dir, "sub"))))
	equal(t, b.sh(t, "ls /mnt/work | xargs"), "go log x")
	b.sh(t, "cd /mnt/work; sleep 5 < x &")
	check(t, b.Unmount(within(t), "/mnt/work"))
	equal(t, b.sh(t, "ls /mnt/work"), "")

	// The next client has other shares, and makes them while the disk is frozen.
	check(t, b.Mount(within(t), "/mnt/work", root))
	check(t, b.Freeze(within(t)))
	b.connect(t)
	check(t, b.Mount(within(t), "/mnt/other", root))
	b.wake(t, "box")
	equal(t, b.sh(t, "ls /mnt/work; cat /mnt/other/note"), "host")
	check(t, b.Unmount(within(t), "/mnt/other"))
}

func testPutFile(t *testing.T, b *box) {
	put := func(name, text string) { check(t, b.PutFile(within(t), name, []byte(text))) }
	const show = "cd " + guest.FilesDir + "; grep . *"
	for _, name := range []string{"kept", "changed", "dropped", "removed"} {
		put(name, "1")
	}
	check(t, b.PutFile(within(t), "removed", nil))
	failsWith(t, b.PutFile(within(t), "../x", []byte("1")), syscall.EINVAL)
	equal(t, b.sh(t, show), "changed:1\ndropped:1\nkept:1")
	kept := b.sh(t, "stat -c %i "+guest.FilesDir+"/kept")

	b.connect(t)
	put("kept", "1")
	put("changed", "2")
	put("new", "2")
	b.wake(t, "box")
	equal(t, b.sh(t, show), "changed:2\nkept:1\nnew:2")
	equal(t, b.sh(t, "stat -c %i "+guest.FilesDir+"/kept"), kept)
	equal(t, b.sh(t, "cd "+guest.FilesDir+"; stat -c %a .. . kept | xargs"), "755 755 644")
}

// readOnly keeps the guest from changing the cache.
type readOnly struct{ fs.Dir }

func (r readOnly) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := r.Dir.Lookup(ctx, name)
	if err != nil {
		return nil, attr, err
	}
	return readOnly{node.(fs.Dir)}, attr, nil
}

func (r readOnly) Open(ctx context.Context, _ int) (fs.Handle, error) {
	return r.Dir.(fs.File).Open(ctx, os.O_RDONLY)
}

func testModules(t *testing.T, b *box) {
	const modprobe = "/run/harness/modprobe"
	equal(t, b.run(t, guest.Command{Args: []string{"ls"}, Dir: "/lib/modules/" + b.Init().Kernel}), result{})
	equal(t, strings.Contains(b.run(t, args(modprobe, "overlay")).stderr, "no modules for this kernel"), true)

	b.MountModules(readOnly{openLocal(t, rig.Kernel(t).Modules)})
	// The kernel asks for these by itself, the bridge with two that it needs.
	b.sh(t, `set -e; mkdir /run/o; cd /run/o; mkdir a b all; mount -t overlay -o lowerdir=a:b none all; umount all
		unshare -n sh -ec 'ip link add type veth; ip link add br0 type bridge'`)
	b.sh(t, modprobe+" br-netfilter && [ -d /proc/sys/net/bridge ]")
	b.sh(t, "busybox modprobe nf_nat && [ -d /sys/module/nf_conntrack ]")
	equal(t, b.run(t, args(modprobe, "none")), result{stderr: "modprobe: this kernel has no module none\n", exit: guest.Exit{Code: 1}})
}
