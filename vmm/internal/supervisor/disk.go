package supervisor

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/vmm/internal/loop"
)

const (
	ioctlCheckpoint = 0x4004662b // EXT4_IOC_CHECKPOINT

	// A container's users are userCount of the host's, from a range that is given
	// to no account or container manager. The loop device's number picks which,
	// so no two containers on a host share any.
	firstUser = 0x7100_0000
	userCount = 1 << 16

	// The last option overrides a superblock that asks for a panic.
	mountOptions = "discard,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro"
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
	// Mounting mostly waits for the daemon, so the namespace is made meanwhile.
	var users *os.File
	var usersErr error
	var making sync.WaitGroup
	making.Go(func() { users, usersErr = userNamespace(d.root) })
	mount, err := loop.NewMount("ext4", d.loop.Name(), 0, strings.Split(mountOptions, ",")...)
	making.Wait()
	defer users.Close()
	defer mount.Close()
	if err != nil {
		return fmt.Errorf("the disk could not be mounted: %w", err)
	}
	if usersErr != nil {
		return fmt.Errorf("no user namespace could be made; see the sysctl user.max_user_namespaces: %w", usersErr)
	}
	if d.top, err = loop.OpenTop(mount); err != nil {
		return err
	}
	err = unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(users.Fd())})
	if err != nil {
		return fmt.Errorf("the disk's owners could not be mapped: %w", err)
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// userNamespace borrows one from a child which, being traced, never runs.
func userNamespace(root int) (*os.File, error) {
	users := []syscall.SysProcIDMap{{HostID: root, Size: userCount}}
	runtime.LockOSThread() // the thread that starts it is its tracer
	defer runtime.UnlockOSThread()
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
		for {
			time.Sleep(ration.GoodFor())
			// Once the writes have reached the host, the daemon too sees that it is full.
			if spent, _ := ration.Adjust(); spent {
				_ = unix.Syncfs(int(d.top.Fd())) // if that fails, the daemon ends the container
			}
		}
	}()
	return nil
}
