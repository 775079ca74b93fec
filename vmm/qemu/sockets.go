package qemu

import (
	"net"
	"os"
	"syscall"

	"harness/vmm/internal/launch"
)

// launchConnected starts the VMM with its sockets already connected, so that
// nobody waits for it to listen. It returns our ends, by the VMM's descriptors.
func launchConnected(command launch.Spec) (_ *launch.Process, _ map[int]*net.UnixConn, err error) {
	ours := map[int]*net.UnixConn{}
	defer func() {
		for _, theirs := range command.ExtraFiles {
			theirs.Close()
		}
		if err != nil {
			for _, conn := range ours {
				conn.Close()
			}
		}
	}()
	for fd := monitorFD; fd <= stateFD; fd++ {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, nil, os.NewSyscallError("socketpair", err)
		}
		command.ExtraFiles = append(command.ExtraFiles, os.NewFile(uintptr(pair[1]), "socket"))
		conn, err := adopt(uintptr(pair[0]))
		if err != nil {
			return nil, nil, err
		}
		ours[fd] = conn
	}
	process, err := launch.Start(command)
	return process, ours, err
}

// adopt takes over the descriptor of a Unix socket.
func adopt(fd uintptr) (*net.UnixConn, error) {
	file := os.NewFile(fd, "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
