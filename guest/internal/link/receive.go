package link

// receive delivers every whole frame in the inbox. It reports false once the
// wire is out of use, or needs replacing.
func (c *Conn) receive(w *wire, in *inbox) (live bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.live(w) {
		f, whole, err := in.frame(w.tag)
		switch {
		case !whole:
			return err == nil, err
		case f.number != c.received:
			return false, Violation("a frame out of order")
		case f.mark == placed && w.sharedBuffer == nil:
			return false, Violation("a frame for a shared buffer that is not in use")
		}
		if err := c.acknowledge(f.ack, c.next); err != nil {
			return false, err
		}
		w.peerHasSharedBuffer = f.mark != inline
		if f.size > 0 && !c.deliver(w, f) {
			break
		}
	}
	return false, nil
}

// deliver counts the frame only afterwards, as that frees its slot.
func (c *Conn) deliver(w *wire, f frame) bool {
	for c.live(w) && c.take == nil {
		c.deliverable.Wait()
	}
	if !c.live(w) {
		return false
	}
	take := c.take
	c.mu.Unlock()
	payload := w.payloadOf(f)
	if payload != nil {
		if err := take(payload); err != nil {
			c.Fail(err)
		}
	}
	c.mu.Lock()
	if payload == nil {
		return false
	}
	if c.received++; c.received-c.told >= ackEvery {
		c.sendable.Broadcast()
	}
	return true
}

// payloadOf returns nil if the shared buffer is out of reach, as when its VMM has ended.
func (w *wire) payloadOf(f frame) []byte {
	switch {
	case f.mark == placed:
		return w.sharedBuffer.fetch(f.number, f.size)
	case f.mark == inlineWithSharedBuffer && f.size >= minPlaced && w.sharedBuffer != nil:
		w.sharedBuffer.bypassed(f.number, f.size)
	}
	return f.payload
}
