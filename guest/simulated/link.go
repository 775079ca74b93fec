package simulated

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"harness/guest/internal/protocol"
)

// The layouts are those of docs/guest.md. The link package cannot serve here,
// since its state is partly in goroutines, which no capture could hold.
const (
	linkVersion = 1
	helloSize   = 55
	helloEnd    = "<harness-link-0>"
	frameHeader = 11
	tagSize     = 8
	maxPayload  = 32<<10 - frameHeader - tagSize
	inlineMark  = 0xff
	linkWindow  = 32
)

// A link is the guest's end of the byte stream, which outlasts connections.
type link struct {
	ID       [16]byte
	Received uint32
	Acked    uint32   // the number of the first frame in Unacked
	Unacked  [][]byte // payloads
	In, Out  []byte
}

// A wire is one connection.
type wire struct {
	in, out    []byte
	tag        []byte // nil until a hello has been accepted
	next, told uint32 // the frame to send, and how many the host knows to have arrived
}

// Connect tells the guest that a new connection has replaced the last.
func (g *Guest) Connect() { g.wire = wire{} }

// Receive takes bytes from the connection.
func (g *Guest) Receive(p []byte) {
	w := &g.wire
	w.in = append(w.in, p...)
	if w.tag == nil && len(w.in) >= helloSize {
		g.greet(w.in[:helloSize])
		w.in = w.in[helloSize:]
	}
	for w.tag != nil && len(w.in) >= frameHeader {
		end := frameHeader + int(binary.LittleEndian.Uint16(w.in[8:]))
		if len(w.in) < end+tagSize {
			return
		}
		number, ack := binary.LittleEndian.Uint32(w.in), binary.LittleEndian.Uint32(w.in[4:])
		if number != g.Link.Received || !bytes.Equal(w.in[end:end+tagSize], w.tag) || !g.Link.acknowledge(ack) {
			g.panicIf(errors.New("the host sent a malformed frame"))
			return
		}
		if end > frameHeader {
			g.Link.In = append(g.Link.In, w.in[frameHeader:end]...)
			g.Link.Received++
		}
		w.in = w.in[end+tagSize:]
	}
}

func (g *Guest) greet(hello []byte) {
	if !bytes.HasSuffix(hello, []byte(helloEnd)) {
		g.panicIf(errors.New("the host began with no hello"))
		return
	}
	id, nonce := [16]byte(hello), hello[16:32]
	received, anew := binary.LittleEndian.Uint32(hello[32:]), hello[38] != 0
	if anew && id != g.Link.ID {
		g.Link, g.Streams = link{ID: id}, nil
	}
	w, accepted := &g.wire, byte(0)
	if id == g.Link.ID && g.Link.acknowledge(received) {
		accepted = 1
		w.tag, w.next, w.told = bytes.Clone(nonce[:tagSize]), received, g.Link.Received
		w.tag[0] |= 0x80
	}
	about := protocol.Encode(nil, &protocol.About{Features: []string{"freeze", "jobs", protocol.FeaturePIDs}, Kernel: "simulated"})
	w.out = binary.LittleEndian.AppendUint32(append(w.out, nonce...), g.Link.Received)
	w.out = binary.LittleEndian.AppendUint16(w.out, linkVersion)
	w.out = binary.LittleEndian.AppendUint16(w.out, uint16(len(about)))
	w.out = slices.Concat(w.out, []byte{accepted}, make([]byte, 8), about) // it has no shared buffer
}

// acknowledge forgets the frames before ack. It reports false if the guest never
// sent so many, or knows that the host had more.
func (l *link) acknowledge(ack uint32) bool {
	count := int(ack - l.Acked)
	if count > len(l.Unacked) {
		return false
	}
	l.Acked, l.Unacked = ack, l.Unacked[count:]
	return true
}

// Transmit returns the bytes that are due on the connection.
func (g *Guest) Transmit() []byte {
	w, l := &g.wire, &g.Link
	for len(l.Out) > 0 && len(l.Unacked) < linkWindow {
		n := min(len(l.Out), maxPayload)
		l.Unacked, l.Out = append(l.Unacked, l.Out[:n]), l.Out[n:]
	}
	if w.tag != nil {
		for _, payload := range l.Unacked[w.next-l.Acked:] {
			w.send(l.Received, payload)
			w.next++
		}
		if w.told != l.Received {
			w.send(l.Received, nil)
		}
	}
	out := w.out
	w.out = nil
	return out
}

func (w *wire) send(received uint32, payload []byte) {
	w.told = received
	w.out = binary.LittleEndian.AppendUint32(w.out, w.next)
	w.out = binary.LittleEndian.AppendUint32(w.out, received)
	w.out = binary.LittleEndian.AppendUint16(w.out, uint16(len(payload)))
	w.out = append(append(append(w.out, inlineMark), payload...), w.tag...)
}
