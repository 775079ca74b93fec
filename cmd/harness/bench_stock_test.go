package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"harness/mountd/rig"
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
	t                   testing.TB
	kernel, initrd, dir string
	accel, cmdline      string
}

func newStock(t testing.TB, accel string) stock {
	kernel := rig.Kernel(t)
	s := stock{t: t, kernel: kernel.Image, dir: t.TempDir(), accel: accel,
		cmdline: "console=ttyS0 quiet panic=-1 pci=off rdinit=/stock rcupdate.rcu_expedited=1"}
	if accel == "tcg" {
		s.cmdline += fmt.Sprintf(" tsc_early_khz=%d tsc=reliable no_timer_check norandmaps mitigations=off lsm=landlock,yama noautogroup init_on_alloc=0 hardened_usercopy=off nowatchdog psi=0 sysctl.vm.stat_interval=60 initcall_blacklist=kcompactd_init", hostKHz(t))
	}
	initrd, err := os.ReadFile(kernel.Initrd)
	must(t, err)
	busybox, err := exec.LookPath("busybox")
	must(t, err)
	pack := exec.Command("sh", "-ec", `cp "$0" busybox; cat >stock; chmod +x stock; printf 'busybox\nstock\n' | ./busybox cpio -o -H newc`, busybox)
	pack.Dir, pack.Stdin = t.TempDir(), strings.NewReader(stockInit)
	added, err := pack.Output()
	must(t, err)
	s.initrd = filepath.Join(s.dir, "initrd")
	must(t, os.WriteFile(s.initrd, append(append(initrd, make([]byte, 512-len(initrd)%512)...), added...), 0o600))
	runTool(t, "qemu-img", "convert", "-O", "qcow2", rig.Disk(t, "debian", 8<<30), s.disk())
	return s
}

func hostKHz(t testing.TB) int {
	info, err := os.ReadFile("/proc/cpuinfo")
	must(t, err)
	_, rest, _ := strings.Cut(string(info), "bogomips")
	var bogomips float64
	_, err = fmt.Sscanf(strings.TrimSpace(rest), ": %f", &bogomips)
	must(t, err)
	return int(bogomips * 500)
}

func (s stock) disk() string { return filepath.Join(s.dir, "disk.qcow2") }

func runTool(t testing.TB, args ...string) {
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
}

type stockVM struct {
	t             testing.TB
	process       *exec.Cmd
	monitor, link net.Conn
	replies       *json.Decoder
	output        *bufio.Reader
}

func socketPair(t testing.TB) (net.Conn, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	ours := os.NewFile(uintptr(fds[0]), "ours")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(20*time.Minute)))
	return conn, os.NewFile(uintptr(fds[1]), "theirs")
}

// start boots a guest, or loads the named snapshot into a new process.
func (s stock) start(snapshot string) *stockVM {
	monitor, theirMonitor := socketPair(s.t)
	defer theirMonitor.Close()
	link, theirLink := socketPair(s.t)
	defer theirLink.Close()
	cpu := map[string]string{"kvm": "host", "tcg": "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+lahf-lm,+aes,+pclmulqdq,+rdrand,+rdtscp,+arat"}
	args := []string{"-nodefaults", "-display", "none", "-no-reboot", "-machine", "microvm,pic=off,pit=off,rtc=on,ioapic2=off",
		"-accel", s.accel, "-cpu", cpu[s.accel], "-m", "1G", "-serial", "null",
		"-kernel", s.kernel, "-initrd", s.initrd, "-append", s.cmdline,
		"-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control",
		"-drive", "if=none,id=disk,format=qcow2,file=" + s.disk(), "-device", "virtio-blk-device,drive=disk",
		"-device", "virtio-serial-device,max_ports=2", "-chardev", "socket,id=link,fd=4", "-device", "virtserialport,chardev=link"}
	if snapshot != "" {
		args = append(args, "-loadvm", snapshot)
	}
	v := &stockVM{t: s.t, process: exec.Command("qemu-system-x86_64", args...), monitor: monitor, link: link,
		replies: json.NewDecoder(monitor), output: bufio.NewReader(link)}
	v.process.ExtraFiles, v.process.Stderr = []*os.File{theirMonitor, theirLink}, os.Stderr
	v.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(s.t, v.process.Start())
	s.t.Cleanup(v.kill)
	if snapshot == "" {
		v.expect("ready")
	}
	v.execute(`{"execute": "qmp_capabilities"}`)
	return v
}

func (v *stockVM) kill() {
	_ = v.process.Process.Kill()
	_ = v.process.Wait()
	_, _ = v.monitor.Close(), v.link.Close()
}

func (v *stockVM) execute(command string) {
	_, err := io.WriteString(v.monitor, command)
	must(v.t, err)
	for {
		var reply struct{ Return, Error json.RawMessage }
		must(v.t, v.replies.Decode(&reply))
		switch text := string(reply.Return); {
		case text == "{}" || text == `""`:
			return
		case text != "" || reply.Error != nil:
			v.t.Fatalf("%s: %s%s", command, text, reply.Error)
		}
	}
}

func (v *stockVM) human(line string) {
	v.execute(fmt.Sprintf(`{"execute": "human-monitor-command", "arguments": {"command-line": %q}}`, line))
}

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
