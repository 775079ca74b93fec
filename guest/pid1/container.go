package pid1

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs/local"
	"harness/guest/internal/link"
)

const (
	doorFD       = 3
	spareThreads = 48
)

// contained reports that the kernel is the host's, or gVisor. Its clock, random pool and
// modules are then not init's to touch, and the host settles the disk.
func contained() bool { return len(os.Args) == 2 && os.Args[1] == "--container" || underGVisor() }

// bootContainer is boot where a runtime has mounted the disk and all the rest.
func bootContainer() (*local.Root, error) {
	unix.CloseOnExec(doorFD)
	// Each thread must do this itself, so it comes before there are many. init keeps what it has.
	for _, capability := range []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE} {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return nil, failed("drop its jobs' capabilities, which an init built with cgo can't do", errno)
		}
	}
	var threads sync.WaitGroup
	threads.Go(keepThreads) // while the rest waits for the disk
	defer threads.Wait()
	// This limit is the user namespace's own. In a new one a job would have every capability.
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		return nil, failed("forbid user namespaces", err)
	}
	trees := map[string]int{}
	for _, dir := range []string{"/proc", "/sys", "/dev", "/run"} {
		tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return nil, failed("take "+dir+" along", err)
		}
		defer closeAll(tree)
		trees[dir] = tree
	}
	disk, err := enterDisk()
	if err != nil {
		return nil, err
	}
	for dir, tree := range trees {
		if err = makeMountPoint(dir); err == nil {
			err = unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
		}
		if err != nil {
			return nil, failed("mount "+dir, err)
		}
	}
	var files syscall.Rlimit
	if syscall.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		report(syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(files.Max, 1<<16), Max: files.Max}))
	}
	report(fillRun(disk))
	report(completeSystem())
	report(startNetwork())
	return disk, nil
}

// keepThreads makes threads while it can. Jobs share init's limit on
// processes, and a Go program that can't make a thread dies.
func keepThreads() {
	var locked sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// confineJobs leaves to init alone what it has opened.
func confineJobs() error {
	if underGVisor() {
		return nil // the kernel is the guest's own
	}
	for _, dir := range []string{"/proc/sys", cgroupRoot, "/dev"} {
		err := unix.Mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, "")
		if err == nil {
			err = unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}
		if err != nil {
			return failed("make "+dir+" read-only", err)
		}
	}
	return nil
}

// A doorPort gets each connection as a descriptor, through a socket from the host.
type doorPort struct{}

func (doorPort) serve(guest *link.Guest) error {
	hangUp := func() {}
	for {
		fd, err := receiveDescriptor(doorFD)
		if err != nil {
			return failed("accept the link", err)
		}
		hangUp()
		conn, ended := pollable(fd), make(chan struct{})
		hangUp = func() { _ = conn.Close(); <-ended }
		go func() {
			defer close(ended)
			_ = guest.Serve(conn) // the host dials again
			_ = conn.Close()
		}()
	}
}

func receiveDescriptor(socket int) (int, error) {
	for {
		control := make([]byte, unix.CmsgSpace(4))
		n, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return 0, err
		case n == 0:
			return 0, unix.ENOTCONN
		}
		// With no descriptor to spare it is lost, and the host dials again.
		if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
			if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
				return fds[0], nil
			}
		}
	}
}
