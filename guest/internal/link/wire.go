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

func (c *Conn) attach(to io.Writer, t tag) *wire {
	w := &wire{to: to, tag: t, silent: make(chan struct{})}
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
		c.spare = append(c.spare, c.frames[c.acked%window])
	}
	c.writable.Broadcast()
	return nil
}

func (c *Conn) live(w *wire) bool { return c.wire == w && c.err == nil }

// send leaves a failed write for the connection's reader to notice.
func (c *Conn) send(w *wire) {
	defer close(w.silent)
	bareAck := make([]byte, headerSize, headerSize+tagSize)
	for {
		buf := c.nextFrame(w, bareAck)
		if buf == nil {
			return
		}
		if _, err := w.to.Write(buf); err != nil {
			return
		}
	}
}

func (c *Conn) nextFrame(w *wire, bareAck []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.live(w) && c.next == c.end && c.received-c.told < ackEvery {
		c.sendable.Wait()
	}
	if !c.live(w) {
		return nil
	}
	buf, number := bareAck, c.next
	if number != c.end {
		buf = c.frames[number%window]
		c.next++
		if number == c.sealed {
			c.sealed = c.next
		}
	}
	c.told = c.received
	return stamp(buf, number, c.received, w.tag)
}

// receive delivers every whole frame in the inbox. It reports false once the
// wire is out of use.
func (c *Conn) receive(w *wire, in *inbox) (live bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.live(w) {
		f, whole, err := in.frame(w.tag)
		if !whole {
			return err == nil, err
		}
		if f.number != c.received {
			return false, Violation("a frame out of order")
		}
		if err := c.acknowledge(f.ack, c.next); err != nil {
			return false, err
		}
		if len(f.payload) == 0 {
			continue
		}
		for c.live(w) && c.take == nil {
			c.deliverable.Wait()
		}
		if !c.live(w) {
			break
		}
		if c.received++; c.received-c.told >= ackEvery {
			c.sendable.Broadcast()
		}
		take := c.take
		c.mu.Unlock()
		if err = take(f.payload); err != nil {
			c.Fail(err)
		}
		c.mu.Lock()
	}
	return false, nil
}
