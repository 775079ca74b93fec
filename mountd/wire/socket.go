package wire

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// SocketPath returns where the daemon of a home listens.
func SocketPath(home string) string { return filepath.Join(home, "daemon.sock") }

// DialUnix connects to a socket whose path may be of any length.
func DialUnix(ctx context.Context, path string) (net.Conn, error) {
	return viaShortPath(path, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// ListenUnix listens, for this user alone, on a path of any length. The caller
// removes the socket.
func ListenUnix(path string) (net.Listener, error) {
	return viaShortPath(path, func(short string) (net.Listener, error) {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		socket := os.NewFile(uintptr(fd), path)
		defer socket.Close()
		// The file is born with this mode, so there is no moment to slip in.
		if err = unix.Fchmod(fd, 0o600); err == nil {
			err = unix.Bind(fd, &unix.SockaddrUnix{Name: short})
		}
		if err == nil {
			err = unix.Listen(fd, unix.SOMAXCONN)
		}
		if err != nil {
			return nil, fmt.Errorf("listening on %s: %w", path, err)
		}
		return net.FileListener(socket)
	})
}

// viaShortPath gets round the 108 bytes that a socket's address holds.
func viaShortPath[T any](path string, use func(short string) (T, error)) (T, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
