package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	blockSize       = 4096
	ioctlCheckpoint = 0x4004662b // EXT4_IOC_CHECKPOINT

	// A container's users are userCount of the host's, from a range that is given
	// to no account or container manager. The loop device's number picks which,
	// so no two containers on a host share any.
	firstUser = 0x7100_0000
	userCount = 1 << 16
	maxLoops  = 3072

	// The last option overrides a superblock that asks for a panic.
	mountOptions = "discard,noinit_itable,errors=remount-ro"
)

// A disk is a file on a loop device, which the kernel frees after its last use.
type disk struct {
	loop *os.File
	root int      // the host's ID for the container's root
	top  *os.File // of the filesystem, once it is mounted
}

func attach(path string) (*disk, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := checkSuperblock(file); err != nil {
		return nil, err
	}
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for range maxLoops {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil || number >= maxLoops {
			return nil, fmt.Errorf("no loop device is free: %w", cmp.Or(err, error(syscall.EMFILE)))
		}
		loop, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		err = unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{Fd: uint32(file.Fd()), Size: blockSize,
			Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}})
		if err == nil {
			return &disk{loop: loop, root: firstUser + number*userCount}, nil
		}
		_ = loop.Close()
		if !errors.Is(err, unix.EBUSY) { // somebody else was quicker
			return nil, fmt.Errorf("%s did not take the disk: %w", loop.Name(), err)
		}
	}
	return nil, fmt.Errorf("no loop device stayed free: %w", syscall.EBUSY)
}

// mount shows the disk at dir with its owners shifted to the container's users.
// What is on the disk keeps the numbers that a VM would see.
func (d *disk) mount(dir string) (err error) {
	if err := unix.Mount(d.loop.Name(), dir, "ext4", unix.MS_NOATIME|unix.MS_NODEV|unix.MS_NOSUID, mountOptions); err != nil {
		return fmt.Errorf("the disk could not be mounted as ext4: %w", err)
	}
	if d.top, err = os.Open(dir); err != nil {
		return err
	}
	users, err := userNamespace(d.root)
	if err != nil {
		return fmt.Errorf("no user namespace could be made; see the sysctl user.max_user_namespaces: %w", err)
	}
	defer users.Close()
	shifted, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(shifted)
	err = unix.MountSetattr(shifted, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(users.Fd())})
	if err != nil {
		return fmt.Errorf("the disk's owners could not be mapped: %w", err)
	}
	if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(shifted, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// userNamespace borrows one from a child which, being traced, never runs.
func userNamespace(root int) (*os.File, error) {
	users := []syscall.SysProcIDMap{{HostID: root, Size: userCount}}
	child, err := os.StartProcess("/proc/self/exe", []string{"harness", Flag}, &os.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: users, GidMappings: users, Ptrace: true}})
	if err != nil {
		return nil, err
	}
	defer func() {
		_ = child.Kill()
		_, _ = child.Wait()
	}()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", child.Pid))
}

// settle writes out every change and empties the journal, so that the disk can
// be read as it is.
func (d *disk) settle() error {
	err := unix.Syncfs(int(d.top.Fd()))
	if err == nil {
		err = unix.IoctlSetPointerInt(int(d.top.Fd()), ioctlCheckpoint, 0)
	}
	if err != nil {
		return fmt.Errorf("the container's disk could not be written out: %w", err)
	}
	return nil
}
