package protocol

import (
	"encoding/binary"
	"io"

	"harness/guest/internal/link"
)

// The guest's network, which is the same for every guest.
const (
	MTU     = 65520
	Address = "10.0.2.15"
	Gateway = "10.0.2.2"
)

// PacketHeaderSize is the size of the length before each packet.
const PacketHeaderSize = 2

// AppendPacket adds a packet of at most MTU bytes to a batch.
func AppendPacket(batch, packet []byte) []byte {
	return append(binary.LittleEndian.AppendUint16(batch, uint16(len(packet))), packet...)
}

// A PacketReader splits a stream into packets, with one read for many of them.
type PacketReader struct {
	From       io.Reader
	Wide       bool // room for all that the link can deliver at once
	buf        []byte
	start, end int
}

// Next returns a packet, which is valid until the next call.
func (r *PacketReader) Next() ([]byte, error) {
	if r.buf == nil {
		packets := 8
		if r.Wide {
			packets = 18
		}
		r.buf = make([]byte, packets*(PacketHeaderSize+MTU))
	}
	for {
		if unread := r.buf[r.start:r.end]; len(unread) >= PacketHeaderSize {
			size := int(binary.LittleEndian.Uint16(unread))
			if size == 0 || size > MTU {
				return nil, Violation("a packet of an impossible size")
			}
			if end := PacketHeaderSize + size; end <= len(unread) {
				r.start += end
				return unread[PacketHeaderSize:end], nil
			}
		}
		if r.start == r.end || len(r.buf)-r.start < PacketHeaderSize+MTU {
			r.start, r.end = 0, link.Copy(r.buf, r.buf[r.start:r.end])
		}
		n, err := r.From.Read(r.buf[r.end:])
		if r.end += n; n == 0 && err != nil {
			return nil, err
		}
	}
}
