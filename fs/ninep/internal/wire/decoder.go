package wire

import (
	"encoding/binary"
	"syscall"

	"harness/fs"
)

// A Decoder takes fields off a message. After a missing or impossible field,
// Err is set and the values mean nothing.
type Decoder struct {
	rest []byte
	bad  bool
}

// Err reports whether every field so far was sound.
func (d *Decoder) Err() error {
	if d.bad {
		return fs.Errorf(syscall.EPROTO, "a 9P message is malformed")
	}
	return nil
}

// Rest takes all that is left.
func (d *Decoder) Rest() []byte { return d.take(len(d.rest)) }

func (d *Decoder) require(sound bool) { d.bad = d.bad || !sound }

func (d *Decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.rest, d.bad = nil, true
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *Decoder) number(size int) uint64 {
	var padded [8]byte
	copy(padded[:], d.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// U8 takes a byte.
func (d *Decoder) U8() uint8 { return uint8(d.number(1)) }

// U16 takes a 16-bit number.
func (d *Decoder) U16() uint16 { return uint16(d.number(2)) }

// U32 takes a 32-bit number.
func (d *Decoder) U32() uint32 { return uint32(d.number(4)) }

// U64 takes a 64-bit number.
func (d *Decoder) U64() uint64 { return d.number(8) }

// Size takes a size or an offset, which is never negative.
func (d *Decoder) Size() int64 {
	size := int64(d.U64())
	d.require(size >= 0)
	return size
}

// Text takes a string.
func (d *Decoder) Text() string { return string(d.take(int(d.U16()))) }

// Data takes a payload, without copying it.
func (d *Decoder) Data() []byte { return d.take(int(d.U32())) }

// QID takes a qid and returns its path, which serves as the inode number.
func (d *Decoder) QID() uint64 {
	d.take(5) // type and version
	return d.U64()
}

// Errno takes the body of Rlerror. It passes on no number that would mean more
// to the host than a failed call: FUSE takes ENOSYS to hold for a whole mount,
// programs repeat a call after EINTR, and the kernel has private numbers.
func (d *Decoder) Errno() syscall.Errno {
	const lastErrno = 133
	switch errno := syscall.Errno(d.U32()); {
	case errno == syscall.ENOSYS:
		return syscall.EOPNOTSUPP
	case errno == 0, errno == syscall.EINTR, errno > lastErrno:
		return syscall.EIO
	default:
		return errno
	}
}
