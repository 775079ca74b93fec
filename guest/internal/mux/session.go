// Package mux carries many streams on the link, each with its own flow control.
//
// It has no goroutine and no timer while the link keeps up, and copies a byte
// once in each direction: in an emulated guest, a general multiplexer's copies
// and hand-overs cost more than the link itself. Nothing in it gives up on a
// silent peer, which may be a paused guest. What a peer can make it hold is
// bounded.
package mux

import (
	"net"
	"sync"
	"time"

	"harness/guest/internal/link"
)

// A Link is a reliable byte stream.
type Link interface {
	// Deliver has all that arrives passed to take, whose error ends the link.
	Deliver(take func([]byte) error)
	// Offer takes as much of head and then of body as it can without waiting.
	Offer(head, body []byte) int
	// Room is about how much that would be.
	Room() int
	Write([]byte) (int, error)
	Fail(reason error)
	Done() <-chan struct{}
	Close() error
}

// Options say how one end behaves.
type Options struct {
	FirstID uint32 // 1 at one end, 2 at the other
	// Backlog is how many streams may wait for Accept. More are reset.
	Backlog int
	// Linger is how long a closed stream waits for the peer to close too,
	// before it is reset. Zero has no end.
	Linger time.Duration
	// Follow widens each stream that the peer has widened.
	Follow bool
}

// A Session is one end of a multiplexed link.
type Session struct {
	link    Link
	options Options

	mu       sync.Mutex
	closed   bool
	nextID   uint32
	streams  map[uint32]*Stream
	backlog  []*Stream
	arrived  sync.Cond
	incoming incoming
	blocks   blocks
	header   [headerSize]byte

	// While stalled, a goroutine is handing the link what it would not take at
	// once. Data then waits in its writer, and other frames in overflow.
	stalled  bool
	overflow []byte
}

// New takes over a link, and ends when that does.
func New(over Link, options Options) *Session {
	s := &Session{link: over, options: options, nextID: options.FirstID, streams: map[uint32]*Stream{}}
	s.arrived.L = &s.mu
	over.Deliver(s.take)
	go func() {
		<-over.Done()
		_ = s.Close() // the link keeps the reason
	}()
	return s
}

// Open makes a stream, of which the peer learns with its first bytes.
func (s *Session) Open() (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	for s.nextID == 0 || s.streams[s.nextID] != nil {
		s.nextID += 2
	}
	stream := s.add(s.nextID)
	s.nextID += 2
	return stream, nil
}

func (s *Session) add(id uint32) *Stream {
	stream := &Stream{session: s, id: id, credit: Window, window: Window}
	stream.changed.L = &s.mu
	s.streams[id] = stream
	return stream
}

// Accept waits for a stream that the peer has opened.
func (s *Session) Accept() (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) == 0 && !s.closed {
		s.arrived.Wait()
	}
	if s.closed {
		return nil, net.ErrClosed
	}
	stream := s.backlog[0]
	s.backlog[0], s.backlog = nil, s.backlog[1:]
	return stream, nil
}

// Len counts the streams that either end still has open.
func (s *Session) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams)
}

// Close ends the link. Streams give what they have received, and then io.EOF.
func (s *Session) Close() error {
	s.mu.Lock()
	s.closed = true
	s.arrived.Broadcast()
	for _, stream := range s.streams {
		stream.forget()
	}
	s.mu.Unlock()
	return s.link.Close()
}

// maxOverflow is far more than the frames that a peer's fair use can cause.
const maxOverflow = 1 << 20

// send never waits. A body is for when the session is not stalled.
func (s *Session) send(h header, body []byte) {
	head, taken := h.encode(&s.header), 0
	if !s.stalled {
		if taken = s.link.Offer(head, body); taken == len(head)+len(body) {
			return
		}
		s.stalled = true
		go s.drain()
	}
	if len(s.overflow) > maxOverflow {
		s.link.Fail(link.Violation("requests from a peer that takes no answer"))
		return
	}
	s.overflow = append(append(s.overflow, head[min(taken, len(head)):]...), body[max(taken-len(head), 0):]...)
}

func (s *Session) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.overflow) > 0 {
		batch := s.overflow
		s.overflow = nil
		s.mu.Unlock()
		_, err := s.link.Write(batch)
		s.mu.Lock()
		if err != nil {
			return // the session is about to close
		}
	}
	s.stalled = false
	for _, stream := range s.streams {
		stream.changed.Broadcast()
	}
}
