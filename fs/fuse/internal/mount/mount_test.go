package mount

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMissingDeviceOrHelperNamesTheRemedy(t *testing.T) {
	dir := t.TempDir()
	if _, err := openDevice(dir + "/fuse"); !errors.Is(err, unix.ENODEV) || !strings.Contains(err.Error(), "modprobe fuse") {
		t.Errorf("without the device: %v", err)
	}
	t.Setenv("PATH", dir)
	if _, err := mountByHelper(dir, Options{Name: "test"}); !errors.Is(err, unix.ENOENT) || !strings.Contains(err.Error(), "install the fuse3") {
		t.Errorf("without the helper: %v", err)
	}
}

func TestHelper(t *testing.T) {
	dir := t.TempDir()
	if _, err := mountByHelper(dir+"/absent", Options{Name: "test"}); err == nil || !strings.Contains(err.Error(), "fusermount") {
		t.Errorf("the helper's complaint is lost: %v", err)
	}
	device, err := mountByHelper(dir, Options{Name: "test", ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	if flags, _ := unix.FcntlInt(uintptr(device), unix.F_GETFD, 0); flags&unix.FD_CLOEXEC == 0 {
		t.Error("children would inherit the connection")
	}
	_ = unix.Close(device)
	if mounts, _ := os.ReadFile("/proc/self/mounts"); !strings.Contains(string(mounts), dir+" fuse.test ro,nosuid,nodev") {
		t.Errorf("the mounts are:\n%s", mounts)
	}
	if alive(dir) {
		t.Error("the mount outlived its connection")
	}
	if err := unmountByHelper(dir); err != nil || isMountRoot(dir) {
		t.Errorf("still mounted: %v", err)
	}
}
