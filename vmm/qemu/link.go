package qemu

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A link is the host's end of the serial port. Two habits of QEMU shape it.
//
// If the socket closes while the guest's output is backed up, the port can stay
// throttled for good. So one socket lasts as long as the VMM, and a connection
// is a duplicate of it.
//
// If backed-up output is read, QEMU sends more and tells the guest so in its
// memory, even while it is paused. So reads are held during a capture.
type link struct {
	socket *net.UnixConn
	memory func() (*physical, error)

	mu      sync.Mutex
	current *linkConn
	held    chan struct{} // closed on release; nil while reads may go on
}

func newLink(socket *net.UnixConn, pid int, memorySize int64) *link {
	return &link{socket: socket, memory: sync.OnceValues(func() (*physical, error) { return openPhysical(pid, memorySize) })}
}

func (l *link) dial() (net.Conn, error) {
	file, err := l.socket.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	duplicate, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	raw, err := duplicate.(*net.UnixConn).SyscallConn()
	if err != nil {
		duplicate.Close()
		return nil, err
	}
	conn := &linkConn{Conn: duplicate, raw: raw, link: l, closed: make(chan struct{})}
	l.replace(conn)
	return conn, nil
}

func (l *link) replace(conn *linkConn) {
	l.mu.Lock()
	previous := l.current
	l.current = conn
	l.mu.Unlock()
	if previous != nil {
		previous.Close()
	}
}

func (l *link) close() {
	l.socket.Close()
	l.replace(nil)
	if memory, err := l.memory(); err == nil {
		memory.pagemap.Close()
	}
}

func (l *link) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = make(chan struct{})
	}
}

func (l *link) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held != nil {
		close(l.held)
		l.held = nil
	}
}

// read does not block. If reads are held it returns what to wait for.
func (l *link) read(fd uintptr, p []byte) (n int, held <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held != nil {
		return 0, l.held, nil
	}
	n, err = syscall.Read(int(fd), p)
	return n, nil, err
}

type linkConn struct {
	net.Conn
	raw    syscall.RawConn
	link   *link
	once   sync.Once
	closed chan struct{}
}

func (c *linkConn) Read(p []byte) (int, error) {
	for len(p) > 0 {
		var n int
		var held <-chan struct{}
		var readErr error
		err := c.raw.Read(func(fd uintptr) bool {
			n, held, readErr = c.link.read(fd, p)
			return !errors.Is(readErr, syscall.EAGAIN)
		})
		switch {
		case err != nil:
			return 0, err
		case readErr != nil:
			return 0, os.NewSyscallError("read", readErr)
		case n > 0:
			return n, nil
		case held == nil:
			return 0, io.EOF
		}
		select {
		case <-held:
		case <-c.closed:
		}
	}
	return 0, nil
}

// ReadAt reads the guest's physical memory.
func (c *linkConn) ReadAt(p []byte, address int64) (int, error) {
	memory, err := c.link.memory()
	if err != nil {
		return 0, err
	}
	return memory.transfer(unix.ProcessVMReadv, p, address)
}

// WriteAt writes to it, except during a capture.
func (c *linkConn) WriteAt(p []byte, address int64) (int, error) {
	memory, err := c.link.memory()
	if err != nil {
		return 0, err
	}
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.link.held != nil {
		return 0, syscall.EBUSY
	}
	return memory.transfer(unix.ProcessVMWritev, p, address)
}

func (c *linkConn) Close() error {
	err := c.Conn.Close()
	c.once.Do(func() { close(c.closed) })
	return err
}
