package supervisor

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/vmm/internal/loop"
)

const (
	rationInterval  = 250 * time.Millisecond
	ioctlCheckpoint = 0x4004662b // EXT4_IOC_CHECKPOINT

	// A container's users are userCount of the host's, from a range that is given
	// to no account or container manager. The loop device's number picks which,
	// so no two containers on a host share any.
	firstUser = 0x7100_0000
	userCount = 1 << 16

	// The last option overrides a superblock that asks for a panic.
	mountOptions = "discard,noinit_itable,errors=remount-ro"
)

// A disk is a file on a loop device, which the kernel frees after its last use.
type disk struct {
	loop *loop.Device
	root int      // the host's ID for the container's root
	top  *os.File // of the filesystem, once it is mounted
}

func attach(path string) (*disk, error) {
	// Without O_NONBLOCK its writes would wait for room, and the host's own writeback with them.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := checkSuperblock(file); err != nil {
		return nil, err
	}
	device, err := loop.Attach(file)
	if err != nil {
		return nil, err
	}
	return &disk{loop: device, root: firstUser + device.Number*userCount}, nil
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

// ration keeps the container within the host's room, for as long as this process lasts.
func (d *disk) ration() error {
	// The current folder is the machine's, which is on the disk that takes its writes.
	ration, err := loop.NewRation(d.loop, d.top, ".", true)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(rationInterval) {
			// Once the writes have reached the host, the daemon too sees that it is full.
			if spent, _ := ration.Adjust(); spent {
				_ = unix.Syncfs(int(d.top.Fd())) // if that fails, the daemon ends the container
			}
		}
	}()
	return nil
}
