package mount

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"harness/fs"
)

func helper(args ...string) (*exec.Cmd, error) {
	for _, name := range []string{"fusermount3", "fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return exec.Command(path, args...), nil
		}
	}
	return nil, fs.Errorf(unix.ENOENT, "mounting without root needs fusermount3: install the fuse3 package")
}

// mountByHelper returns the connection that fusermount3 sends over a socket.
func mountByHelper(dir string, opts Options) (int, error) {
	options := fmt.Sprintf("nosuid,nodev,fsname=%s,subtype=%[1]s", opts.Name)
	if opts.AllowOther {
		options += ",allow_other"
	}
	if opts.ReadOnly {
		options += ",ro"
	}
	cmd, err := helper("-o", options, "--", dir)
	if err != nil {
		return 0, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot make a socket for fusermount3: %w", err)
	}
	defer func() { _ = unix.Close(pair[0]) }()
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	defer func() { _ = theirs.Close() }()

	cmd.ExtraFiles = []*os.File{theirs}
	cmd.Env = append(os.Environ(), "_FUSE_COMMFD=3")
	if output, err := cmd.CombinedOutput(); err != nil {
		return 0, fs.Errorf(unix.EPERM, "cannot mount at %s: %s (%v)", dir, bytes.TrimSpace(output), err)
	}
	return receiveDevice(pair[0])
}

func receiveDevice(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, fmt.Errorf("fusermount3 sent no connection: %w", err)
	}
	if messages, err := unix.ParseSocketControlMessage(control[:n]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, fs.Errorf(unix.EPROTO, "fusermount3 sent no connection: reinstall the fuse3 package")
}

func unmountByHelper(dir string) error {
	cmd, err := helper("-u", "-z", "--", dir)
	if err != nil {
		return err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fs.Errorf(unix.EPERM, "cannot unmount %s: %s (%v)", dir, bytes.TrimSpace(output), err)
	}
	return nil
}
