package link

import "io"

// detach stops using the connection, and waits for a write in progress. It
// returns the number of frames received, which stands until the next attach.
func (c *Conn) detach() uint32 {
	c.mu.Lock()
	w, received := c.wire, c.received
	c.wire = nil
	c.sendable.Broadcast()
	c.deliverable.Broadcast()
	c.mu.Unlock()
	if w != nil {
		<-w.silent
	}
	return received
}

// rewind makes a detached Conn go on after the frames that the peer has.
func (c *Conn) rewind(peerReceived uint32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	if err := c.acknowledge(peerReceived, c.sealed); err != nil {
		return err
	}
	c.next, c.told = c.acked, c.received
	return nil
}

func (c *Conn) attach(to io.Writer, t tag, through sharedBuffer) *wire {
	w := &wire{to: to, tag: t, sharedBuffer: through, silent: make(chan struct{})}
	c.mu.Lock()
	c.wire = w
	c.mu.Unlock()
	go c.send(w)
	return w
}

func (c *Conn) acknowledge(ack, limit uint32) error {
	if ack-c.acked > limit-c.acked {
		return Violation("an acknowledgement out of range")
	}
	for ; c.acked != ack; c.acked++ {
		switch at := c.acked % window; {
		case c.inSharedBuffer[at]:
		case &c.frames[at][0] == c.writing:
			c.overtaken = c.frames[at]
		default:
			c.spare = append(c.spare, c.frames[at])
		}
	}
	c.writable.Broadcast()
	return nil
}

func (c *Conn) live(w *wire) bool { return c.wire == w && c.err == nil }
