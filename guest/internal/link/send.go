package link

// send leaves a failed write for the connection's reader to notice.
func (c *Conn) send(w *wire) {
	defer close(w.silent)
	var headers []byte // of frames that need no more than that on the connection
	for {
		f, ok := c.nextFrame(w, len(headers) == 0)
		if ok && (len(f.payload) == 0 || f.mark == placed && w.sharedBuffer.place(f.number, f.payload)) {
			headers = append(f.appendHeader(headers), w.tag[:]...)
			continue
		}
		if !ok && len(headers) == 0 {
			return
		}
		if len(headers) > 0 {
			if _, err := w.to.Write(headers); err != nil {
				return
			}
			headers = headers[:0]
		}
		if ok {
			f.mark = w.inlineMark()
			if _, err := w.to.Write(f.stamp(w.tag)); err != nil {
				return
			}
		}
	}
}

func (w *wire) inlineMark() mark {
	if w.sharedBuffer != nil {
		return inlineWithSharedBuffer
	}
	return inline
}

// An outgoing frame's payload lies in buf, after room for its header.
type outgoing struct {
	frame
	buf []byte
}

func (f outgoing) stamp(t tag) []byte {
	f.appendHeader(f.buf[:0])
	return append(f.buf, t[:]...)
}

// nextFrame reports false if there is none, after waiting if it may.
func (c *Conn) nextFrame(w *wire, mayWait bool) (f outgoing, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writing = nil; c.overtaken != nil {
		c.spare, c.overtaken = append(c.spare, c.overtaken), nil
	}
	for c.live(w) && c.next == c.end && c.received-c.told < ackEvery {
		if !mayWait {
			return f, false
		}
		c.sendable.Wait()
	}
	if !c.live(w) {
		return f, false
	}
	f.number, f.ack, f.mark = c.next, c.received, w.inlineMark()
	if c.told = c.received; f.number == c.end {
		return f, true
	}
	if c.next++; f.number == c.sealed {
		c.sealed = c.next
	}
	f.buf = c.frames[f.number%window]
	c.writing = &f.buf[0]
	f.payload, f.size = f.buf[headerSize:], len(f.buf)-headerSize
	if f.size >= minPlaced && w.sharedBuffer != nil && w.peerHasSharedBuffer {
		f.mark = placed
	}
	return f, true
}
