package link

import (
	"bytes"
	"encoding/binary"
	"io"
)

// Version is the newest version of the link, and of all that it carries.
const Version = 1

// magic ends a hello, and occurs nowhere else in what the host sends: the host
// splits a payload that holds it, and the bytes on either side of a payload are
// not ASCII. No prefix of it is also a suffix, so a cut can't make one either.
const magic = "<harness-link-0>"

const (
	nonceSize   = 16
	helloSize   = 2*nonceSize + 7 + len(magic)
	welcomeSize = nonceSize + 17
	maxAbout    = 4096
)

type nonce [nonceSize]byte

func (n nonce) tag() tag {
	t := tag(n[:])
	t[0] |= 0x80
	return t
}

// A hello opens a connection. The host then keeps silent until it is welcomed,
// so the guest need look for one only at the end of what it has read. Its
// layout is fixed for good, because old inits live on in old commits.
type hello struct {
	stream   nonce // names the byte stream
	nonce    nonce // names this connection
	received uint32
	version  uint16
	anew     bool // the guest may drop the stream that it has for this one
}

func (h hello) encode() []byte {
	b := append(h.stream[:], h.nonce[:]...)
	b = binary.LittleEndian.AppendUint32(b, h.received)
	b = binary.LittleEndian.AppendUint16(b, h.version)
	return append(append(b, flag(h.anew)), magic...)
}

// A tail is the last bytes read.
type tail [helloSize]byte

// push adds bytes, and reports whether they end with a hello.
func (t *tail) push(p []byte) (hello, bool) {
	p = p[max(0, len(p)-helloSize):]
	copy(t[copy(t[:], t[len(p):]):], p)
	if len(p) == 0 || string(t[helloSize-len(magic):]) != magic {
		return hello{}, false
	}
	rest := t[2*nonceSize:]
	return hello{
		stream:   nonce(t[:]),
		nonce:    nonce(t[nonceSize:]),
		received: binary.LittleEndian.Uint32(rest),
		version:  binary.LittleEndian.Uint16(rest[4:]),
		anew:     rest[6] != 0,
	}, true
}

// A welcome answers a hello. It starts with that hello's nonce, and all that
// comes before the nonce is stale.
type welcome struct {
	received     uint32
	version      uint16
	accepted     bool
	sharedBuffer uint64 // its physical address, or zero
	about        []byte
}

func (w welcome) encode(n nonce) []byte {
	b := binary.LittleEndian.AppendUint32(n[:], w.received)
	b = binary.LittleEndian.AppendUint16(b, w.version)
	b = binary.LittleEndian.AppendUint16(b, uint16(len(w.about)))
	b = binary.LittleEndian.AppendUint64(append(b, flag(w.accepted)), w.sharedBuffer)
	return append(b, w.about...)
}

func (in *inbox) awaitWelcome(r io.Reader, n nonce) (welcome, error) {
	for {
		at := bytes.Index(in.bytes(), n[:])
		if at < 0 {
			at = max(0, len(in.bytes())-nonceSize+1)
		}
		in.skip(at)
		if b := in.bytes(); len(b) >= welcomeSize {
			size := int(binary.LittleEndian.Uint16(b[nonceSize+6:]))
			if size > maxAbout {
				return welcome{}, Violation("an oversized welcome")
			}
			if len(b) >= welcomeSize+size {
				in.skip(welcomeSize + size)
				return welcome{
					received:     binary.LittleEndian.Uint32(b[nonceSize:]),
					version:      binary.LittleEndian.Uint16(b[nonceSize+4:]),
					accepted:     b[nonceSize+8] != 0,
					sharedBuffer: binary.LittleEndian.Uint64(b[nonceSize+9:]),
					about:        bytes.Clone(b[welcomeSize:][:size]),
				}, nil
			}
		}
		if _, err := in.fill(r); err != nil {
			return welcome{}, err
		}
	}
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
