// Package loop puts a disk file on a loop device, and keeps the ext4 on it from
// taking more than the host's disk has room for.
package loop

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// BlockSize is that of the device and of its filesystem.
	BlockSize = 4096
	// maxDevices bounds a device's number, from which a container's users follow.
	maxDevices = 3072
)

// A Device is freed by the kernel once it is neither open nor mounted.
type Device struct {
	*os.File
	Number int
}

// Attach takes a free device. The caller may close the file afterwards.
func Attach(file *os.File) (*Device, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for range maxDevices {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil || number >= maxDevices {
			return nil, fmt.Errorf("no loop device is free: %w", cmp.Or(err, error(syscall.EMFILE)))
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		err = unix.IoctlLoopConfigure(int(device.Fd()), &unix.LoopConfig{Fd: uint32(file.Fd()), Size: BlockSize,
			Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}})
		if err == nil {
			return &Device{device, number}, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) { // somebody else was quicker
			return nil, fmt.Errorf("%s did not take the disk: %w", device.Name(), err)
		}
	}
	return nil, fmt.Errorf("no loop device stayed free: %w", syscall.EBUSY)
}

// MountDetached mounts a filesystem on no folder, so that it goes with the file
// that is returned, or with this process. The source may be empty.
func MountDetached(kind, source string, options ...string) (*os.File, error) {
	mount, err := NewMount(kind, source, unix.MOUNT_ATTR_NOEXEC, options...)
	if err != nil {
		return nil, err
	}
	defer mount.Close()
	return OpenTop(mount)
}

// NewMount returns a mount that is on no folder yet. It honours no device or
// set-ID file, whatever other attributes it has.
func NewMount(kind, source string, attributes int, options ...string) (*os.File, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(config)
	err = unix.FsconfigSetString(config, "source", cmp.Or(source, kind))
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			err = cmp.Or(err, unix.FsconfigSetString(config, key, value))
		} else {
			err = cmp.Or(err, unix.FsconfigSetFlag(config, option))
		}
	}
	if err = cmp.Or(err, unix.FsconfigCreate(config)); err != nil {
		return nil, fmt.Errorf("%s could not be mounted: %w", kind, err)
	}
	const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOATIME
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, inert|attributes)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	return os.NewFile(uintptr(mount), kind), nil
}

// OpenTop opens a mount's top folder.
func OpenTop(mount *os.File) (*os.File, error) {
	top, err := unix.Openat(int(mount.Fd()), ".", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("openat", err)
	}
	return os.NewFile(uintptr(top), mount.Name()), nil
}

// Finish writes out all of a detached ext4, and leaves it clean and read-only.
// Closing would do that too, but reports no error and need not wait.
func Finish(top *os.File) error {
	if err := unix.Syncfs(int(top.Fd())); err != nil {
		return fmt.Errorf("the disk could not be written out: %w", err)
	}
	config, err := unix.Fspick(int(top.Fd()), "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer unix.Close(config)
	return os.NewSyscallError("fsconfig", cmp.Or(unix.FsconfigSetFlag(config, "ro"), unix.FsconfigReconfigure(config)))
}
