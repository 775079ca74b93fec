package mux

import (
	"encoding/binary"

	"harness/guest/internal/link"
)

// Window is how many unread bytes a stream may have, and WideWindow how many
// after Widen.
const (
	Window     = 512 << 10
	WideWindow = 2 << 20
)

const (
	maxData = 64 << 10 // so that one stream does not hold up the others for long
	minData = 512      // of a long write, when the link is full
)

// A kind says what a frame does. The numbers are fixed for good.
type kind byte

const (
	open  kind = 1 // a new stream, and its first size bytes
	data  kind = 2 // size bytes
	grant kind = 3 // the peer may be sent size more bytes
	end   kind = 4 // no more bytes will come
	reset kind = 5 // the peer has forgotten the stream
)

const headerSize = 9

type header struct {
	kind         kind
	stream, size uint32
}

func (h header) encode(buf *[headerSize]byte) []byte {
	buf[0] = byte(h.kind)
	binary.LittleEndian.PutUint32(buf[1:], h.stream)
	binary.LittleEndian.PutUint32(buf[5:], h.size)
	return buf[:]
}

func decodeHeader(buf *[headerSize]byte) header {
	return header{kind(buf[0]), binary.LittleEndian.Uint32(buf[1:]), binary.LittleEndian.Uint32(buf[5:])}
}

// incoming is the frame that is arriving.
type incoming struct {
	header [headerSize]byte
	have   int
	left   int     // of its data
	to     *Stream // nil if the data is for a stream that is gone
}

// take acts on the link's next bytes, and never waits.
func (s *Session) take(p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for in := &s.incoming; len(p) > 0 && !s.closed; {
		if n := min(in.left, len(p)); n > 0 {
			if in.to != nil && !in.to.wasReset {
				in.to.receive(p[:n])
			}
			in.left, p = in.left-n, p[n:]
			continue
		}
		n := copy(in.header[in.have:], p)
		if in.have, p = in.have+n, p[n:]; in.have < headerSize {
			break
		}
		in.have = 0
		if err := s.begin(decodeHeader(&in.header)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) begin(h header) error {
	if h.kind < open || h.kind > reset || h.size > WideWindow {
		return link.Violation("a malformed frame of a stream")
	}
	if h.kind == open {
		if err := s.admit(h.stream); err != nil {
			return err
		}
	}
	stream, size := s.streams[h.stream], int(h.size)
	if h.kind == open || h.kind == data {
		s.incoming.to, s.incoming.left = stream, size
	}
	if stream == nil {
		return nil // it crossed a reset, or the stream's last frame
	}
	switch h.kind {
	case open, data:
		if stream.owed += size; stream.owed > stream.window || stream.peerEnded {
			return link.Violation("more of a stream than was asked for")
		}
		return nil
	case grant:
		if stream.credit += size; stream.credit > WideWindow {
			return link.Violation("room for more of a stream than was sent")
		}
		if stream.credit > Window && s.options.Follow {
			stream.widen()
		}
	case end:
		if stream.peerEnded = true; stream.ended {
			stream.forget()
		}
	case reset:
		stream.drop()
	}
	stream.changed.Broadcast()
	return nil
}

func (s *Session) admit(id uint32) error {
	switch {
	case id%2 == s.options.FirstID%2 || s.streams[id] != nil:
		return link.Violation("a new stream with a number that is taken")
	case len(s.backlog) >= s.options.Backlog:
		s.send(header{kind: reset, stream: id}, nil)
	default:
		stream := s.add(id)
		stream.known = true
		s.backlog = append(s.backlog, stream)
		s.arrived.Signal()
	}
	return nil
}
