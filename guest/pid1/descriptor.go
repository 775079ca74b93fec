package pid1

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // none of them has writes to flush
	}
}

// pollable makes a file whose reads and writes hold no thread, and heed deadlines.
func pollable(fd int) *os.File {
	stopBlocking(fd)
	return os.NewFile(uintptr(fd), "")
}

func stopBlocking(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // it fails only on a bad descriptor
}

func control(raw syscall.RawConn, use func(fd int) error) error {
	var err error
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// withDescriptor is for what os.File has no method for. Its Fd would race with Close.
func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, use)
}

// longAgo is a deadline that interrupts at once, and needs no timer.
func longAgo() time.Time { return time.Unix(1, 0) }
