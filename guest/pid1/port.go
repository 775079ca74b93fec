package pid1

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"harness/guest/internal/link"
)

const (
	serialName = "harness"
	vsockPort  = 1024
	// Jobs can use up the guest's memory or files for a while.
	shortagePause = 100 * time.Millisecond
)

// A port is the device that the link runs on.
type port interface {
	serve(*link.Guest) error
}

// bootedWith reports whether the kernel's command line has a word.
func bootedWith(word string) bool {
	line, _ := os.ReadFile("/proc/cmdline") // without it there is no link either
	return slices.Contains(strings.Fields(string(line)), word)
}

func emulated() bool { return bootedWith("harness.emulated") }

func openPort() (port, error) {
	switch {
	case underGVisor():
		return linePort{}, nil
	case contained():
		return doorPort{}, nil
	case bootedWith("harness.link=serial"):
		return openSerial()
	case bootedWith("harness.link=vsock"):
		listener, err := vsock.Listen(vsockPort, nil)
		return &socketPort{listener: listener}, failed("listen on vsock", err)
	}
	return nil, errors.New("the kernel's command line names no link; add harness.link=serial or harness.link=vsock")
}

// A serialPort is a virtio-serial port, which outlasts every host.
type serialPort struct {
	raw syscall.RawConn
	fd  int
}

func openSerial() (port, error) {
	var device string
	if !eventually(devicesDue, func() bool { device = findSerial(); return device != "" }) {
		return nil, failed("find the virtio-serial port named "+serialName, unix.ENODEV)
	}
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, failed("open the link", err)
	}
	raw, err := pollable(fd).SyscallConn()
	return &serialPort{raw, fd}, err
}

func findSerial() string {
	paths, _ := filepath.Glob("/sys/class/virtio-ports/*/name") // the pattern is well formed
	for _, path := range paths {
		if name, _ := os.ReadFile(path); string(name) == serialName+"\n" {
			return "/dev/" + filepath.Base(filepath.Dir(path))
		}
	}
	return ""
}

func (s *serialPort) serve(guest *link.Guest) (err error) {
	guest.SharedBuffer, err = makeSharedBuffer()
	report(failed("set memory aside for the link, which will be slower", err))
	return failed("read the link", guest.Serve(s))
}

// Read waits through the end of file that the port gives while the host is away.
// Go's poller is edge-triggered, so it sleeps until something changes.
func (s *serialPort) Read(p []byte) (int, error) {
	total, err := transfer(s.raw.Read, unix.SYS_READ, p)
	// The driver gives one page at a time, so after a full one more may be waiting.
	const page = 4096
	for n := total; n == page && len(p)-total >= page; total += n {
		n = s.readReady(p[total:])
	}
	return total, err
}

// readReady leaves any failure for the next Read to meet.
func (s *serialPort) readReady(p []byte) int {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(s.fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (s *serialPort) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		n, err := transfer(s.raw.Write, unix.SYS_WRITE, p[sent:])
		if sent += n; err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// transfer moves at least one byte. The system call never blocks, so it is made
// raw: the usual way would wake the runtime's monitor.
func transfer(whenReady func(func(uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		for {
			n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
			if errno != unix.ENOMEM {
				return n != 0 && errno != unix.EAGAIN
			}
			time.Sleep(shortagePause)
		}
	})
	if err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// A socketPort listens on vsock. A snapshot resets connections but not the listener.
type socketPort struct {
	listener *vsock.Listener
}

func (s *socketPort) serve(guest *link.Guest) error {
	hangUp := func() {}
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			report(failed("accept the link", err))
			time.Sleep(shortagePause)
			continue
		}
		if peer, ok := conn.RemoteAddr().(*vsock.Addr); !ok || peer.ContextID != vsock.Host {
			_ = conn.Close()
			continue
		}
		hangUp()
		ended := make(chan struct{})
		hangUp = func() { _ = conn.Close(); <-ended }
		go func() {
			defer close(ended)
			_ = guest.Serve(conn) // the host dials again
			_ = conn.Close()
		}()
	}
}
