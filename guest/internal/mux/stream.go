package mux

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"harness/guest/internal/link"
)

// A Stream is a connection whose Close ends only the writing. A deadline fails
// the calls that would have to wait.
type Stream struct {
	session *Session
	id      uint32
	reading sync.Mutex
	writing sync.Mutex // keeps each Write whole

	// Guarded by the session's lock.
	changed                     sync.Cond
	room                        []byte // what a waiting Read has left
	unread                      queue
	credit                      int  // how much may be sent
	window                      int  // how much the peer may send
	owed                        int  // what the peer has sent and not been granted again
	consumed                    int  // the part of that which has been read
	known                       bool // to the peer
	ended, peerEnded, wasReset  bool
	readDeadline, writeDeadline time.Time
	linger                      *time.Timer
}

// ID returns the number by which both ends know the stream.
func (s *Stream) ID() uint32 { return s.id }

func (s *Stream) Read(p []byte) (n int, err error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if n = s.unread.take(p, &s.session.blocks); n == 0 && len(p) > 0 {
		s.room = p
		err = s.awaitBytes(len(p))
		n, s.room = len(p)-len(s.room), nil
		return n, err
	}
	s.consume(n)
	return n, nil
}

func (s *Stream) awaitBytes(room int) error {
	for len(s.room) == room {
		switch {
		case s.wasReset:
			return syscall.ECONNRESET
		case s.peerEnded || s.session.closed:
			return io.EOF
		}
		if err := s.wait(s.readDeadline); err != nil {
			return err
		}
	}
	return nil
}

// receive gives a waiting Read what it has room for, which saves a copy.
func (s *Stream) receive(p []byte) {
	n := link.Copy(s.room, p)
	if s.room = s.room[n:]; n < len(p) {
		s.unread.add(p[n:], &s.session.blocks)
	}
	s.consume(n)
	s.changed.Broadcast()
}

func (s *Stream) consume(n int) {
	if s.consumed += n; s.consumed >= s.window/4 && !s.peerEnded && !s.session.closed {
		s.session.send(header{grant, s.id, uint32(s.consumed)}, nil)
		s.owed, s.consumed = s.owed-s.consumed, 0
	}
}

// Widen lets the peer send further ahead, on one of the few streams that carry
// bulk. The peer must know the stream, and one without WideWindow ends the link.
func (s *Stream) Widen() { s.change(s.widen) }

func (s *Stream) widen() {
	if s.window < WideWindow {
		s.session.send(header{grant, s.id, uint32(WideWindow - s.window)}, nil)
		s.window = WideWindow
	}
}

func (s *Stream) Write(p []byte) (sent int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for sent < len(p) && err == nil {
		var n int
		n, err = s.writeFrame(p[sent:])
		sent += n
	}
	return sent, err
}

func (s *Stream) writeFrame(p []byte) (int, error) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	switch {
	case s.wasReset:
		return 0, syscall.ECONNRESET
	case s.ended || s.session.closed:
		return 0, net.ErrClosed
	case s.credit == 0 || s.session.stalled:
		return 0, s.wait(s.writeDeadline)
	}
	// What the link does not take at once is copied twice.
	fits := max(s.session.link.Room()-headerSize, minData)
	n := min(len(p), s.credit, maxData, fits)
	h := header{data, s.id, uint32(n)}
	if !s.known {
		h.kind, s.known = open, true
	}
	s.credit -= n
	s.session.send(h, p[:n])
	return n, nil
}

// wait returns when something may have changed.
func (s *Stream) wait(deadline time.Time) error {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return os.ErrDeadlineExceeded
		}
		defer time.AfterFunc(left, func() { s.change(func() {}) }).Stop()
	}
	s.changed.Wait()
	return nil
}

func (s *Stream) change(apply func()) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	apply()
	s.changed.Broadcast()
}

// Close ends this direction, and never waits or fails.
func (s *Stream) Close() error {
	s.change(func() {
		if s.ended || s.wasReset || s.session.closed {
			return
		}
		if s.ended = true; !s.known {
			s.drop()
			return
		}
		s.session.send(header{kind: end, stream: s.id}, nil)
		if linger := s.session.options.Linger; s.peerEnded {
			s.forget()
		} else if linger > 0 {
			s.linger = time.AfterFunc(linger, func() { s.change(s.abandon) })
		}
	})
	return nil
}

func (s *Stream) abandon() {
	if s.session.streams[s.id] == s {
		s.session.send(header{kind: reset, stream: s.id}, nil)
		s.drop()
	}
}

func (s *Stream) drop() {
	s.wasReset, s.unread = true, queue{}
	s.forget()
}

func (s *Stream) forget() {
	delete(s.session.streams, s.id)
	if s.linger != nil {
		s.linger.Stop()
	}
	s.changed.Broadcast()
}

// SetDeadline implements net.Conn. Like the next two, it never fails.
func (s *Stream) SetDeadline(t time.Time) error {
	s.change(func() { s.readDeadline, s.writeDeadline = t, t })
	return nil
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.change(func() { s.readDeadline = t })
	return nil
}

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.change(func() { s.writeDeadline = t })
	return nil
}

// Interrupt makes waiting reads and writes fail, now and later.
func (s *Stream) Interrupt() { _ = s.SetDeadline(time.Unix(1, 0)) }

// LocalAddr implements net.Conn.
func (*Stream) LocalAddr() net.Addr { return linkAddr{} }

// RemoteAddr implements net.Conn.
func (*Stream) RemoteAddr() net.Addr { return linkAddr{} }

type linkAddr struct{}

func (linkAddr) Network() string { return "link" }
func (linkAddr) String() string  { return "guest" }
