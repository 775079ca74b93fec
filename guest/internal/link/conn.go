package link

import (
	"bytes"
	"io"
	"sync"
	"syscall"

	"harness/fs"
)

const (
	window   = 32 // frames kept for resending; a power of two, as numbers wrap
	ackEvery = 8  // frames, when none goes the other way to carry the ack
)

// A Conn is one end of the byte stream. While it has no connection, writes
// wait once the window is full.
type Conn struct {
	hideMagic    bool
	sharedBuffer SharedBuffer // at the guest's end, if it has one
	done         chan struct{}

	mu                              sync.Mutex
	deliverable, writable, sendable sync.Cond
	err                             error
	wire                            *wire

	// Frames from acked up to end are kept. Those below next have gone out on
	// this wire, and those below sealed can't grow any more.
	frames                   [window][]byte
	acked, next, sealed, end uint32
	inSharedBuffer           [window]bool
	filled                   bool     // the last frame has no room left
	spare                    [][]byte // a stack, so that few pages get dirty
	// An acknowledgement can overtake the return of a write, whose buffer then
	// becomes spare only when the sender is back.
	writing   *byte
	overtaken []byte

	received, told uint32 // frames taken in, and how many the peer knows of
	take           func([]byte) error
}

// A wire is the use of one connection by a Conn.
type wire struct {
	to                  io.Writer
	tag                 tag
	silent              chan struct{} // closed after the last write
	sharedBuffer        sharedBuffer  // nil if this end has none
	peerHasSharedBuffer bool          // guarded by the Conn's lock
}

func newConn(hideMagic bool) *Conn {
	c := &Conn{hideMagic: hideMagic, done: make(chan struct{})}
	c.deliverable.L, c.writable.L, c.sendable.L = &c.mu, &c.mu, &c.mu
	return c
}

// Deliver has each payload passed to take, in order. Until then they wait in the
// connection. take must not wait or keep its argument, and its error ends the stream.
func (c *Conn) Deliver(take func([]byte) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.take = take
	c.deliverable.Broadcast()
}

// Write queues p. Writes in quick succession share a frame.
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.queue(p, 0)
	for ; n < len(p); n += c.queue(p[n:], 0) {
		if c.err != nil {
			return n, c.err
		}
		c.writable.Wait()
	}
	return n, nil
}

// Offer is a Write of head and body that stops where it would have to wait.
func (c *Conn) Offer(head, body []byte) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.queue(head, len(body))
	if n == len(head) {
		n += c.queue(body, 0)
	}
	return n
}

// Room is how much Offer would take, unless a payload has to be split.
func (c *Conn) Room() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	room := int(window-(c.end-c.acked)) * maxPayload
	if c.sealed != c.end {
		room += headerSize + maxPayload - len(c.frames[(c.end-1)%window])
	}
	return room
}

// queue takes what fits of p, which more bytes are about to follow.
func (c *Conn) queue(p []byte, more int) (n int) {
	for n < len(p) && c.err == nil {
		if c.sealed == c.end {
			if c.end-c.acked == window {
				break
			}
			c.openFrame(len(p) - n + more)
		}
		n += c.extendFrame(p[n:])
		c.sendable.Broadcast()
	}
	return n
}

func (c *Conn) openFrame(expected int) {
	at := c.end % window
	// After a full frame more is likely to follow, which would be copied twice.
	large := expected >= minPlaced || c.filled
	switch c.inSharedBuffer[at] = large && c.sharedBuffer.Address != 0; {
	case c.inSharedBuffer[at]:
		c.frames[at] = c.sharedBuffer.frameBuffer(c.end)
	case len(c.spare) == 0:
		c.frames[at] = make([]byte, headerSize, maxFrame)
	default:
		last := len(c.spare) - 1
		c.frames[at], c.spare = c.spare[last][:headerSize], c.spare[:last]
	}
	c.end++
}

func (c *Conn) extendFrame(p []byte) int {
	slot := &c.frames[(c.end-1)%window]
	had := len(*slot)
	buf := (*slot)[:had+Copy((*slot)[had:headerSize+maxPayload], p)]
	full := len(buf) == headerSize+maxPayload
	if c.hideMagic {
		from := max(headerSize, had-len(magic)+1)
		if at := bytes.Index(buf[from:], []byte(magic)); at >= 0 {
			buf, full = buf[:from+at+len(magic)-1], true
		}
	}
	if *slot, c.filled = buf, full; full {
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
	c.deliverable.Broadcast()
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
