package simulated

import (
	"encoding/binary"
	"slices"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// The multiplexer's frames.
const (
	streamHeader = 9

	openFrame, dataFrame, grantFrame, endFrame, resetFrame = 1, 2, 3, 4, 5
)

// A stream is one that the host has opened.
type stream struct {
	ID           uint32
	In, Out      []byte
	Credit, Owed int
	// Closing is set once the guest has nothing to add to Out.
	Closing, Closed, HostClosed bool

	Purpose protocol.Kind // zero until its first message is served
	Job     uint64        // the number of the job that it follows or feeds
	Token   uint64
	Sent    protocol.Offsets
}

func (g *Guest) takeStreamFrames() {
	for l := &g.Link; len(l.In) >= streamHeader; {
		kind, id, size := l.In[0], binary.LittleEndian.Uint32(l.In[1:]), int(binary.LittleEndian.Uint32(l.In[5:]))
		end := streamHeader
		if kind == openFrame || kind == dataFrame {
			end += size
		}
		if len(l.In) < end {
			return
		}
		data := l.In[streamHeader:end]
		l.In = l.In[end:]
		if kind == openFrame {
			g.Streams = append(g.Streams, &stream{ID: id, Credit: mux.Window})
		}
		at := slices.IndexFunc(g.Streams, func(s *stream) bool { return s.ID == id })
		if at < 0 {
			continue
		}
		switch s := g.Streams[at]; kind {
		case openFrame, dataFrame:
			s.In, s.Owed = append(s.In, data...), s.Owed+size
		case grantFrame:
			s.Credit += size
		case endFrame:
			s.HostClosed = true
		case resetFrame:
			g.Streams = slices.Delete(g.Streams, at, at+1)
		}
	}
}

func (g *Guest) sendStreamFrames() {
	for _, s := range g.Streams {
		if s.Owed >= mux.Window/4 && !s.HostClosed && !g.backedUp(s) {
			g.Link.frame(grantFrame, s.ID, s.Owed)
			s.Owed = 0
		}
		if n := min(len(s.Out), s.Credit); n > 0 {
			g.Link.frame(dataFrame, s.ID, n)
			g.Link.Out = append(g.Link.Out, s.Out[:n]...)
			s.Out, s.Credit = s.Out[n:], s.Credit-n
		}
		if !s.Closed && (s.HostClosed || s.Closing && len(s.Out) == 0) {
			g.Link.frame(endFrame, s.ID, 0)
			s.Closed = true
		}
	}
	g.Streams = slices.DeleteFunc(g.Streams, func(s *stream) bool { return s.HostClosed })
}

func (l *link) frame(kind byte, stream uint32, size int) {
	l.Out = binary.LittleEndian.AppendUint32(append(l.Out, kind), stream)
	l.Out = binary.LittleEndian.AppendUint32(l.Out, uint32(size))
}

// peek returns the next message, if all of it has arrived.
func (s *stream) peek() (kind protocol.Kind, body []byte, ok bool) {
	if len(s.In) < protocol.HeaderSize {
		return 0, nil, false
	}
	end := protocol.HeaderSize + int(binary.LittleEndian.Uint32(s.In[1:]))
	if len(s.In) < end {
		return 0, nil, false
	}
	return protocol.Kind(s.In[0]), s.In[protocol.HeaderSize:end], true
}

func (s *stream) send(kind protocol.Kind, body protocol.Body) {
	s.Out = protocol.Append(s.Out, kind, body)
}

func (s *stream) refuse(err error) {
	s.send(protocol.Answer, protocol.ReplyTo(0, err))
	s.Closing = true
}
