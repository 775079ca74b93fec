package loop

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"harness/mountd/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tmpfs stands for the host's disk. The loop device's file is elsewhere, so nothing really fills.
func TestRationGivesOnlyTheHostsRoom(t *testing.T) {
	const spare = 40 << 20
	path := rig.Disk(t, "busybox", 256<<20)
	host, err := MountDetached("tmpfs", "", fmt.Sprint("size=", keptFree+spare))
	if os.Geteuid() != 0 {
		if !errors.Is(err, syscall.EPERM) {
			t.Errorf("a user who is not root got %v", err)
		}
		return
	}
	must(t, err)
	defer host.Close()
	hostDir := fmt.Sprint("/proc/self/fd/", host.Fd())
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	device, err := Attach(file)
	must(t, err)
	defer device.Close()
	top, err := MountDetached("ext4", device.Name())
	must(t, err)
	defer top.Close()
	ration, err := NewRation(device, top, hostDir, true)
	must(t, err)
	defer ration.Close()

	if got := ration.GoodFor(); got > time.Second/4 {
		t.Errorf("with less room than the filesystem, the next look is in %v", got)
	}

	big := fmt.Sprintf("/proc/self/fd/%d/big", top.Fd())
	if err := os.WriteFile(big, make([]byte, 2*spare), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("writing twice the room gave %v", err)
	}
	info, err := os.Stat(big)
	must(t, err)
	if info.Size() > spare || info.Size() < spare-4<<20 {
		t.Errorf("%d bytes were written, with room for %d", info.Size(), spare)
	}
	must(t, unix.Syncfs(int(top.Fd())))
	must(t, CheckRoom(hostDir))

	must(t, os.WriteFile(hostDir+"/filler", make([]byte, spare), 0o600))
	_, err = ration.Adjust()
	must(t, errors.Join(err, os.Remove(big)))
	if err := CheckRoom(hostDir); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a host with no room gave %v", err)
	}
	must(t, errors.Join(os.Remove(hostDir+"/filler"), unix.Syncfs(int(top.Fd()))))
	_, err = ration.Adjust()
	must(t, errors.Join(err, os.WriteFile(big, make([]byte, spare/2), 0o600), Finish(top)))
}
