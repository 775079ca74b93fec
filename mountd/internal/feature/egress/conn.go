package egress

import (
	"errors"
	"io"
	"net"
	"sync"
)

// A replayConn gives back bytes that were read from a connection too early.
type replayConn struct {
	net.Conn
	unread  []byte
	failure error // what that read ended in
}

func (c *replayConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		if c.failure != nil {
			return 0, c.failure
		}
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *replayConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// pour copies one direction of a connection, and passes its end on.
func pour(to, from net.Conn) error {
	// Each write ends in a short packet, so a busy connection gets a large buffer.
	for buf := make([]byte, 16<<10); ; {
		n, readErr := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(readErr, io.EOF):
			_ = closeWrite(to)
			return nil
		case readErr != nil:
			return readErr
		case n == len(buf) && n < busyBuffer:
			buf = make([]byte, busyBuffer)
		}
	}
}

// A soleListener hands an http.Server one connection, and ends when that is
// closed.
type soleListener struct {
	conn   net.Conn
	taken  bool
	closed <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.taken {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }

func listenOn(conn net.Conn) net.Listener {
	watched := &watchedConn{Conn: conn, closed: make(chan struct{})}
	return &soleListener{conn: watched, closed: watched.closed}
}

type watchedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *watchedConn) Close() error {
	defer c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
