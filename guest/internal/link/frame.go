// Package link carries one reliable byte stream between the host and a guest,
// over connections that may be cut at any byte in either direction.
//
// The host has two moves. It continues: both ends say how many frames they
// have, and resend the rest. Or it starts anew: the guest drops its stream and
// accepts another. Neither move needs the guest to have seen the cut, since a
// serial port shows none. An idle link sends nothing and runs no timer.
package link

import (
	"encoding/binary"
	"io"
	"syscall"

	"harness/fs"
)

// A frame is: number u32, ack u32, length u16, mark, payload, tag.
// One without payload only acknowledges, and uses up no number.
const (
	headerSize = 11
	tagSize    = 8
	maxFrame   = 32 << 10 // the most that virtio-serial takes in one write
	maxPayload = maxFrame - headerSize - tagSize
)

// A mark says where a frame's payload is.
type mark byte

const (
	inline                 mark = 0xff // in the frame
	inlineWithSharedBuffer mark = 0xfe // likewise, and the sender can reach the shared buffer
	placed                 mark = 0xfd // in the shared buffer
)

// A tag ends every frame of one connection. Bytes of a later connection can
// fill up a frame that was cut, but they can't end it with the right tag.
type tag [tagSize]byte

type frame struct {
	number, ack uint32
	size        int
	mark        mark
	payload     []byte // unless it is placed
}

func (f frame) appendHeader(buf []byte) []byte {
	buf = binary.LittleEndian.AppendUint32(buf, f.number)
	buf = binary.LittleEndian.AppendUint32(buf, f.ack)
	return append(binary.LittleEndian.AppendUint16(buf, uint16(f.size)), byte(f.mark))
}

// An inbox holds bytes that were read and not yet used.
type inbox struct {
	buf        []byte
	start, end int
}

func newInbox() *inbox { return &inbox{buf: make([]byte, 4*maxFrame)} }

func (in *inbox) bytes() []byte { return in.buf[in.start:in.end] }
func (in *inbox) skip(n int)    { in.start += n }
func (in *inbox) clear()        { in.start = in.end }

// fill reads once and returns the new bytes. Earlier payloads become invalid.
func (in *inbox) fill(r io.Reader) ([]byte, error) {
	if in.start == in.end || in.start > len(in.buf)-maxFrame {
		in.start, in.end = 0, Copy(in.buf, in.bytes())
	}
	n, err := r.Read(in.buf[in.end:])
	in.end += n
	if n > 0 {
		err = nil
	}
	return in.buf[in.end-n : in.end], err
}

// frame takes the next frame, if all of it has arrived.
func (in *inbox) frame(t tag) (f frame, whole bool, err error) {
	b := in.bytes()
	if len(b) < headerSize {
		return f, false, nil
	}
	f = frame{number: binary.LittleEndian.Uint32(b), ack: binary.LittleEndian.Uint32(b[4:]),
		size: int(binary.LittleEndian.Uint16(b[8:])), mark: mark(b[10])}
	if f.mark < placed || f.size > maxPayload {
		return f, false, Violation("a malformed frame")
	}
	end := headerSize
	if f.mark != placed {
		end += f.size
	}
	if len(b) < end+tagSize {
		return f, false, nil
	}
	if tag(b[end:]) != t {
		return f, false, Violation("a frame with the wrong tag")
	}
	in.skip(end + tagSize)
	f.payload = b[headerSize:end]
	return f, true, nil
}

// Violation is the error for something that the peer must never send.
func Violation(what string) error {
	return fs.Errorf(syscall.EPROTO, "the link to the guest carried %s; check out a commit or restart the sandbox", what)
}
