package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/mountd/rig"
	"harness/vmm"
	"harness/vmm/qemu"
)

// stockInit is the whole guest of the baseline: a shell on the serial port, in
// the same image, with no init of ours to slow it down.
const stockInit = `#!/busybox sh
for module in /modules/*; do /busybox insmod $module 2>/dev/null; done
/busybox mkdir -p /disk /sys
/busybox mount -t devtmpfs dev /dev
/busybox mount -t sysfs sys /sys
until [ -b /dev/vda ] && [ -c /dev/vport?p1 ]; do /busybox usleep 1000; done
/busybox mount -t ext4 /dev/vda /disk
/busybox mount --bind /dev /disk/dev
/busybox mkdir -p /dev/shm
/busybox mount -t tmpfs shm /disk/dev/shm
exec 3<>$(echo /dev/vport?p1)
exec /busybox chroot /disk sh -c 'export PATH=/usr/bin:/bin
	echo ready; while :; do read -r line && eval "$line" && echo done; done' <&3 >&3
`

// A stock is QEMU as it is usually run: a qcow2 disk, with savevm and loadvm.
type stock struct {
	t       testing.TB
	backend vmm.Backend
	spec    qemu.StockSpec
}

func newStock(t testing.TB, accel string) stock {
	kernel, dir := rig.Kernel(t), t.TempDir()
	backend, err := qemu.New(t.Context(), qemu.Config{KVM: accel == vmm.KVM})
	must(t, err)
	spec := qemu.StockSpec{Kernel: vmm.Kernel{Image: kernel.Image, Initrd: filepath.Join(dir, "initrd")}, Args: "rdinit=/stock",
		MemorySize: 1 << 30, Disk: filepath.Join(dir, "disk.qcow2"), Format: "qcow2"}
	initrd, err := os.ReadFile(kernel.Initrd)
	must(t, err)
	busybox, err := exec.LookPath("busybox")
	must(t, err)
	pack := exec.Command("sh", "-ec", `cp "$0" busybox; cat >stock; chmod +x stock; printf 'busybox\nstock\n' | ./busybox cpio -o -H newc`, busybox)
	pack.Dir, pack.Stdin = t.TempDir(), strings.NewReader(stockInit)
	added, err := pack.Output()
	must(t, err)
	must(t, os.WriteFile(spec.Kernel.Initrd, slices.Concat(initrd, added, make([]byte, -len(added)&4095)), 0o600)) // whole pages
	runTool(t, "qemu-img", "convert", "-O", "qcow2", rig.Disk(t, "debian", 8<<30), spec.Disk)
	return stock{t, backend, spec}
}

func runTool(t testing.TB, args ...string) {
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
}

type stockVM struct {
	*qemu.Stock
	t      testing.TB
	link   net.Conn
	output *bufio.Reader
}

// start boots a guest, or loads the named snapshot into a new process.
func (s stock) start(snapshot string) *stockVM {
	s.spec.Snapshot = snapshot
	process, err := qemu.StartStock(s.t.Context(), s.backend, s.spec)
	must(s.t, err)
	link, err := process.Dial(s.t.Context())
	must(s.t, err)
	v := &stockVM{Stock: process, t: s.t, link: link, output: bufio.NewReader(link)}
	s.t.Cleanup(v.kill)
	must(s.t, link.SetDeadline(time.Now().Add(20*time.Minute)))
	if snapshot == "" {
		v.expect("ready")
	}
	return v
}

func (v *stockVM) kill() {
	v.Kill()
	_ = v.link.Close()
}

func (v *stockVM) savevm(name string) { must(v.t, v.Save(v.t.Context(), name)) }
func (v *stockVM) loadvm(name string) { must(v.t, v.Load(v.t.Context(), name)) }

func (v *stockVM) expect(want string) {
	if got, err := v.output.ReadString('\n'); got != want+"\n" {
		v.t.Fatalf("the stock guest said %q, not %q: %v", got, want, err)
	}
}

func (v *stockVM) send(line string) {
	_, err := fmt.Fprintln(v.link, line)
	must(v.t, err)
}

func (v *stockVM) run(script string) {
	v.send("sh -c '" + script + "'")
	v.expect("done")
}

// rawOut and rawIn move bytes over the bare serial port: the most a link can do.
func (v *stockVM) rawOut(size int64) {
	v.send(fmt.Sprintf("dd if=/dev/zero bs=1M count=%d status=none", size>>20))
	_, err := io.CopyN(io.Discard, v.output, size)
	must(v.t, err)
	v.expect("done")
}

func (v *stockVM) rawIn(size int64) {
	v.send(fmt.Sprintf("echo go; dd of=/dev/null bs=1M count=%d iflag=fullblock status=none", size>>20))
	v.expect("go")
	_, err := io.Copy(v.link, bytes.NewReader(make([]byte, size)))
	must(v.t, err)
	v.expect("done")
}
