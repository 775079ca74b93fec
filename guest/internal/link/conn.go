package link

import (
	"bytes"
	"io"
	"sync"
	"syscall"

	"harness/fs"
)

const (
	window   = 64 // frames kept for resending; a power of two, as numbers wrap
	ackEvery = 16 // frames, when none goes the other way to carry the ack
)

// A Conn is one end of the byte stream. While it has no connection, reads wait,
// and so do writes once the window is full.
type Conn struct {
	hideMagic bool
	done      chan struct{}

	mu                                     sync.Mutex
	readable, consumed, writable, sendable sync.Cond
	err                                    error
	wire                                   *wire

	// Frames from acked up to end are kept. Those below next have gone out on
	// this wire, and those below sealed can't grow any more.
	frames                   [window][]byte
	acked, next, sealed, end uint32
	spare                    [][]byte // a stack, so that few pages get dirty

	received, told uint32 // frames taken in, and how many the peer knows of
	unread         []byte // part of an inbox
}

// A wire is the use of one connection by a Conn.
type wire struct {
	to     io.Writer
	tag    tag
	silent chan struct{} // closed after the last write
}

func newConn(hideMagic bool) *Conn {
	c := &Conn{hideMagic: hideMagic, done: make(chan struct{})}
	c.readable.L, c.consumed.L, c.writable.L, c.sendable.L = &c.mu, &c.mu, &c.mu, &c.mu
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.unread) == 0 && c.err == nil {
		c.readable.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	n := copyBytes(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.consumed.Broadcast()
	}
	return n, nil
}

// Write queues p. Writes in quick succession share a frame.
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for n < len(p) {
		switch {
		case c.err != nil:
			return n, c.err
		case c.sealed != c.end:
			n += c.extendFrame(p[n:])
			c.sendable.Broadcast()
		case c.end-c.acked < window:
			c.openFrame()
		default:
			c.writable.Wait()
		}
	}
	return n, nil
}

func (c *Conn) openFrame() {
	if len(c.spare) == 0 {
		c.spare = append(c.spare, make([]byte, maxFrame))
	}
	last := len(c.spare) - 1
	c.frames[c.end%window], c.spare = c.spare[last][:headerSize], c.spare[:last]
	c.end++
}

func (c *Conn) extendFrame(p []byte) int {
	slot := &c.frames[(c.end-1)%window]
	had := len(*slot)
	buf := (*slot)[:had+copyBytes((*slot)[had:headerSize+maxPayload], p)]
	full := len(buf) == headerSize+maxPayload
	if c.hideMagic {
		from := max(headerSize, had-len(magic)+1)
		if at := bytes.Index(buf[from:], []byte(magic)); at >= 0 {
			buf, full = buf[:from+at+len(magic)-1], true
		}
	}
	if *slot = buf; full {
		c.sealed = c.end
	}
	return len(buf) - had
}

// Close ends the stream at this end. The peer is not told.
func (c *Conn) Close() error {
	c.Fail(fs.Errorf(syscall.ENOTCONN, "the link to the guest was closed"))
	return nil
}

// Fail ends the stream for the given reason, unless it has ended already.
func (c *Conn) Fail(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	c.err = reason
	close(c.done)
	c.readable.Broadcast()
	c.consumed.Broadcast()
	c.writable.Broadcast()
	c.sendable.Broadcast()
}

// Done is closed when the stream has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the stream has ended, and is nil before that.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}
