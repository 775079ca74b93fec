package guest_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// This file spells out the link's layout as docs/link.md gives it, and shares no
// code with the link. Inits that speak it live on in commits, so it never changes.
const (
	helloLength   = 55
	helloEnd      = "<harness-link-0>"
	welcomeLength = 33 // up to what init says of itself
	frameHead     = 11
	frameTail     = 8
	pieceHead     = 9
	messageHead   = 5

	pieceOpen, pieceData, pieceEnd = 1, 2, 4
)

// A remark is one thing that the host or the guest says: a whole message on a
// stream or, with no message, that stream's end. Stream 0 has the welcome.
type remark struct {
	who     string
	stream  uint32
	message []byte
}

const remarkFormat = "%s %d %q\n"

func (r remark) String() string { return fmt.Sprintf(remarkFormat, r.who, r.stream, r.message) }

// A listener takes one direction of a connection apart, after its greeting.
type listener struct {
	who            string
	received       uint32
	frames, pieces []byte
	streams        map[uint32][]byte
}

func newListener(who string) *listener { return &listener{who: who, streams: map[uint32][]byte{}} }

func tagOf(nonce []byte) []byte { return append([]byte{nonce[0] | 0x80}, nonce[1:frameTail]...) }

func (l *listener) hear(p, nonce []byte) ([]remark, error) {
	for l.frames = append(l.frames, p...); len(l.frames) >= frameHead; {
		end := frameHead + int(binary.LittleEndian.Uint16(l.frames[8:]))
		if len(l.frames) < end+frameTail {
			break
		}
		if binary.LittleEndian.Uint32(l.frames) != l.received || l.frames[10] < 0xfe || !bytes.HasPrefix(l.frames[end:], tagOf(nonce)) {
			return nil, fmt.Errorf("the %s sent the frame %q", l.who, l.frames[:end+frameTail])
		}
		if end > frameHead {
			l.received++
		}
		l.pieces, l.frames = append(l.pieces, l.frames[frameHead:end]...), l.frames[end+frameTail:]
	}
	return l.takePieces(), nil
}

func (l *listener) takePieces() (remarks []remark) {
	for len(l.pieces) >= pieceHead {
		kind, stream, end := l.pieces[0], binary.LittleEndian.Uint32(l.pieces[1:]), pieceHead
		if kind == pieceOpen || kind == pieceData {
			end += int(binary.LittleEndian.Uint32(l.pieces[5:]))
		}
		if len(l.pieces) < end {
			break
		}
		if stream%2 == 1 { // the guest's own streams are left to make soak
			remarks = append(remarks, l.takeMessages(stream, l.pieces[pieceHead:end])...)
			if kind == pieceEnd && l.who == "guest" {
				remarks = append(remarks, remark{l.who, stream, nil})
			}
		}
		l.pieces = l.pieces[end:]
	}
	return remarks
}

func (l *listener) takeMessages(stream uint32, more []byte) (remarks []remark) {
	rest := append(l.streams[stream], more...)
	for len(rest) >= messageHead {
		end := messageHead + int(binary.LittleEndian.Uint32(rest[1:]))
		if len(rest) < end {
			break
		}
		remarks, rest = append(remarks, remark{l.who, stream, rest[:end:end]}), rest[end:]
	}
	l.streams[stream] = rest
	return remarks
}

// frame wraps a remark of the guest's.
func (r remark) frame(number, received uint32, nonce []byte) []byte {
	kind := byte(pieceData)
	if len(r.message) == 0 {
		kind = pieceEnd
	}
	b := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, number), received)
	b = append(binary.LittleEndian.AppendUint16(b, uint16(pieceHead+len(r.message))), 0xff, kind)
	b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, r.stream), uint32(len(r.message)))
	return append(append(b, r.message...), tagOf(nonce)...)
}

// gist is a message of the host's without its length, which later fields add
// to, and without the clock and the seed, which are never the same twice.
func (r remark) gist() []byte {
	const thaw, wake = 18, 19
	kind, body := r.message[0], r.message[messageHead:]
	if kind != thaw && kind != wake {
		return append([]byte{kind}, body...)
	}
	call, n := binary.Uvarint(body)
	_, m := binary.Uvarint(body[n:])
	seed, k := binary.Uvarint(body[n+m:])
	return append([]byte{kind, byte(call), byte(seed)}, body[n+m+k+int(seed):]...)
}

// incidental says that only timing decides whether the host sends this: stored
// offsets, and word that it is there.
func (r remark) incidental() bool {
	return r.who == "host" && (r.message[0] == 35 || r.message[0] == 23)
}
