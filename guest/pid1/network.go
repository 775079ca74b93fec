package pid1

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

// upstreamDir is where container engines look for the name server behind 127.0.0.53.
const upstreamDir = "/run/systemd/resolve"

// startNetwork brings loopback up and makes names resolve.
func startNetwork() error {
	if err := raiseLoopback(); err != nil {
		return failed("bring up loopback", err)
	}
	return errors.Join(
		startResolver(),
		os.MkdirAll("/etc", 0o755),
		os.MkdirAll(upstreamDir, 0o755),
		os.WriteFile(upstreamDir+"/resolv.conf", []byte("nameserver "+protocol.Gateway+"\n"), 0o644),
		ensureLine("/etc/hosts", "localhost", "127.0.0.1\tlocalhost\n::1\tlocalhost\n"),
		ensureLine("/etc/resolv.conf", "nameserver "+resolverAddress, "nameserver "+resolverAddress+"\n"),
	)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// ensureLine puts lines at the top of a file that does not mention word.
func ensureLine(path, word, lines string) error {
	text, err := os.ReadFile(path)
	if bytes.Contains(text, []byte(word)) {
		return nil
	}
	if errors.Is(err, unix.ENOENT) {
		_ = os.Remove(path) // it may be a link to what the image's own init would have made
	}
	return os.WriteFile(path, append([]byte(lines), text...), 0o644)
}
