package launch

import (
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OutputFD is a copy of the standard output of a program that has a Mapped file.
const OutputFD = 100

// offerMapped runs in the launcher, once that is confined. The descriptor is 0
// because that is the only success with which a filter can answer by itself.
func offerMapped(name string, control *os.File) error {
	if name == "" {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := errors.Join(unix.Dup2(int(file.Fd()), 0), unix.Dup2(1, OutputFD)); err != nil {
		return os.NewSyscallError("dup2", err)
	}
	listener, err := install(mappedFilter(unix.SECCOMP_RET_USER_NOTIF), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if errors.Is(err, unix.EBUSY) {
		// A process can have only one listener.
		_, err = install(mappedFilter(returnZero), 0)
		return err
	}
	if err != nil {
		return err
	}
	// The space is nothing to the reader of the reports.
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(control.Fd()), []byte(" "), unix.UnixRights(listener), nil, 0))
}

// returnZero skips a call with the error number 0, so it seems to have succeeded.
const returnZero = unix.SECCOMP_RET_ERRNO

// mappedFilter grants nothing: the file is read-only whatever the program calls.
func mappedFilter(onPunch uint32) program {
	allow := verdict(unix.SECCOMP_RET_ALLOW)
	plainOpen := func(flags uint32) program {
		const largeFile = 0x8000 // which some C libraries add
		return slices.Concat(load(flags), mask(^uint32(largeFile)), unless(unix.BPF_JEQ, unix.O_RDWR, allow), verdict(returnZero))
	}
	punch := slices.Concat(
		load(offsetArg0), unless(unix.BPF_JEQ, 0, allow),
		load(offsetArg1), unless(unix.BPF_JEQ, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, allow), verdict(onPunch))
	return slices.Concat(load(offsetCall),
		when(unix.BPF_JEQ, unix.SYS_OPEN, plainOpen(offsetArg1)),
		when(unix.BPF_JEQ, unix.SYS_OPENAT, plainOpen(offsetArg2)),
		when(unix.BPF_JEQ, unix.SYS_FALLOCATE, punch), allow)
}

// A controlSocket keeps the listener that comes with the launcher's reports.
type controlSocket struct {
	*os.File
	listener *os.File
}

func (c *controlSocket) Read(p []byte) (int, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		n, rightsSize, _, _, err := unix.Recvmsg(int(c.Fd()), p, rights, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		}
		if messages, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(messages) > 0 {
			if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) > 0 {
				_ = unix.SetNonblock(fds[0], true) // so that Go polls it
				c.listener = os.NewFile(uintptr(fds[0]), "listener")
			}
		}
		return n, nil
	}
}

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id   uint64
		_    [3]uint64
		args [6]int64
	}
	response struct {
		id uint64
		_  [2]uint64 // a result of 0, and no error
	}
)

// answerPunches returns when the program has ended.
func answerPunches(listener *os.File, punched func(offset, length int64), ended <-chan struct{}) {
	go func() {
		<-ended
		listener.Close()
	}()
	raw, err := listener.SyscallConn()
	for err == nil {
		err = raw.Read(func(fd uintptr) bool {
			// Receiving would wait, even on a descriptor that does not block.
			pending := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(pending, 0); err != nil || pending[0].Revents&unix.POLLIN == 0 {
				return err != nil
			}
			// Either call fails if a signal has ended the program's wait.
			var call notification
			if _, _, errno := syscall.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno == 0 {
				punched(call.args[2], call.args[3])
				_, _, _ = syscall.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response{id: call.id})))
			}
			return true
		})
	}
}
