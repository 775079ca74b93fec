package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"harness/mountd/image"
)

// TestV9FS has Linux's own 9P client drive a daemon. The host's kernel may lack
// one, so the client is an emulated guest whose network reaches the daemon alone.
func TestV9FS(t *testing.T) {
	kernel, initramfs, err := image.Cache{Progress: t.Output()}.GenericKernel(t.Context(), []byte(v9fsClient))
	must(t, err)
	initrd := filepath.Join(t.TempDir(), "initrd")
	must(t, os.WriteFile(initrd, initramfs, 0o600))
	newSite(t).runShell(t, "v9fs", v9fsHost, kernel, initrd, unusedPort(t))
}

func unusedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

const v9fsHost = `. "$E2E/lib.bash"
start_daemon --listen-9p "$3"
# Calibrating the TSC can hang under emulation, so the kernel is told its rate.
khz=$(awk '/^cpu MHz/ { printf "%d", $4 * 1000; exit }' /proc/cpuinfo)
qemu-system-x86_64 -nodefaults -display none -no-reboot -serial stdio -accel tcg -m 256 \
	-machine microvm,acpi=on,pic=off,pit=off,rtc=on,ioapic2=off -kernel "$1" -initrd "$2" \
	-append "console=ttyS0 loglevel=3 panic=-1 reboot=t pci=off norandmaps mitigations=off cryptomgr.notests \
		tsc_early_khz=$khz tsc=reliable no_timer_check token=$(<"$HARNESS_HOME/9p-token")" \
	-netdev "user,id=net,restrict=on,guestfwd=tcp:10.0.2.100:564-cmd:busybox nc 127.0.0.1 $3" \
	-device virtio-net-device,netdev=net </dev/null | tee console
grep -q '^every check passed' console
is "$(cat "$H/box/fs/root/last")" 'from v9fs'
stop_daemon
`

const v9fsClient = `#!/busybox sh
set -eu
trap '/busybox reboot -f' EXIT
/busybox mkdir -p /bin /harness /proc
/busybox --install -s /bin
export PATH=/bin
is() { [ "$1" = "$2" ] || { echo "FAIL: got '$1', want '$2'"; exit 1; }; }
fails() { ! said=$(sh -c "$1" 2>&1) && is "${said##*: }" "$2" || is "$1" "a failure"; }

for module in /modules/*.ko; do insmod "$module"; done
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
options=trans=tcp,port=564,version=9p2000.L,nodev,nosuid
if mount -t 9p -o $options,aname=wrong 10.0.2.100 /harness; then is mounted refused; fi
mount -t 9p -o $options,aname=$token 10.0.2.100 /harness
mount -t proc proc /proc
grep -q "$token" /proc/mounts # as the manual warns
set -x

echo create box image=busybox memory=256M disk=1G >/harness/ctl
cd /harness/box
is "$(cat status)" ready
echo 'echo v1 >/root/note; echo out; echo err >&2' >exec
is "$(cat exec | xargs)" "out err"
echo 'exit 3' >exec
is "$(cat exec)" "harness: exit 3"
is "$(cat fs/root/note)" v1
echo commit first >ctl
is "$(cat head/message) $(cat branches/main/fs/root/note)" "first v1"

fails 'echo checkout nowhere | cat >ctl' 'No such file or directory'
grep -q 'no branch or commit "nowhere"' err
fails 'echo branch main | cat >ctl' 'File exists'
fails 'echo frobnicate | cat >ctl' 'Invalid argument'
fails 'touch head/fs/root/new' 'Read-only file system'

echo v2 >fs/root/note
echo v3 >>fs/root/note
mkdir fs/root/d
cp /busybox fs/root/d/big
mv fs/root/d fs/root/moved
chmod 640 fs/root/moved/big
ln fs/root/note fs/root/hard
cmp /busybox fs/root/moved/big
echo 'cat hard; stat -c %a moved/big; md5sum <moved/big' >exec
is "$(cat exec | xargs)" "v2 v3 640 $(md5sum </busybox | xargs)"

echo 'ln -s /root/note absolute; ln -s ../../ctl climbing' >exec
is "$(readlink fs/root/absolute) $(readlink fs/root/climbing)" "note ../ctl"
is "$(cat fs/root/absolute | xargs)" "v2 v3"
fails 'cat fs/root/climbing' 'No such file or directory'

mkdir jobs/j
echo 'echo from a job; exit 4' >jobs/j/cmd
echo start >jobs/j/ctl
is "$(cat jobs/j/wait), $(cat jobs/j/stdout)" "exit 4, from a job"

cd fs/root
exec 3<note
echo checkout main >/harness/box/ctl
fails 'cat <&3' 'Stale file handle'
exec 3<&-
is "$(ls) $(cat note)" "note v1"
echo from v9fs >last
cd /
umount /harness
set +x
echo every check passed
`
