// Package wire frames, builds and decodes 9P2000.L messages. Decoding never
// panics, and allocates no more than the size of its input suggests.
package wire

import (
	"encoding/binary"
	"io"
	"syscall"

	"harness/fs"
)

// A Type says what a message is.
type Type uint8

// The requests, and the reply that refuses any of them.
const (
	Rlerror      Type = 7
	Tstatfs      Type = 8
	Tlopen       Type = 12
	Tlcreate     Type = 14
	Tsymlink     Type = 16
	Tmknod       Type = 18
	Trename      Type = 20
	Treadlink    Type = 22
	Tgetattr     Type = 24
	Tsetattr     Type = 26
	Txattrwalk   Type = 30
	Txattrcreate Type = 32
	Treaddir     Type = 40
	Tfsync       Type = 50
	Tlock        Type = 52
	Tgetlock     Type = 54
	Tlink        Type = 70
	Tmkdir       Type = 72
	Trenameat    Type = 74
	Tunlinkat    Type = 76
	Tversion     Type = 100
	Tauth        Type = 102
	Tattach      Type = 104
	Tflush       Type = 108
	Twalk        Type = 110
	Tread        Type = 116
	Twrite       Type = 118
	Tclunk       Type = 120
	Tremove      Type = 122
	Twalkgetattr Type = 126 // an extension: Twalk and Tgetattr in one
	Tallocate    Type = 138 // an extension: fid[4] mode[4] offset[8] length[8], as in fallocate(2)
)

// Reply returns the type that answers the request t.
func (t Type) Reply() Type { return t + 1 }

// The versions that are spoken. ExtendedVersion adds Twalkgetattr and Tallocate.
const (
	Version         = "9P2000.L"
	ExtendedVersion = "9P2000.L.Google.7"
)

// Sizes and special values.
const (
	HeaderSize = 7  // size[4] type[1] tag[2]
	IOOverhead = 24 // what a read or write needs beside its data
	MinSize    = 4096
	MaxSize    = 1<<20 + IOOverhead
	MaxXattr   = 64 << 10
	NoTag      = 1<<16 - 1
	NoID       = 1<<32 - 1 // no fid, user or group
	RemoveDir  = 0x200     // the flag of Tunlinkat

	WriteHeaderSize = HeaderSize + 16 // and fid[4] offset[8] count[4]
	// OrderedWrite is the size from which our server does a fid's writes in the
	// order of their arrival.
	OrderedWrite = 512 << 10

	// OpenFlags are the flags of open(2) that travel. 9P and Linux agree on
	// their values.
	OpenFlags = syscall.O_ACCMODE | syscall.O_CREAT | syscall.O_EXCL | syscall.O_TRUNC |
		syscall.O_APPEND | syscall.O_NONBLOCK | syscall.O_SYNC
)

// A Message is a whole message, header first. The methods named after a field's
// type append such a field.
type Message []byte

// New starts a message.
func New(t Type) Message { return Start(make([]byte, 0, 128), t) }

// Start starts a message in buffer.
func Start(buffer []byte, t Type) Message { return append(buffer[:0], 0, 0, 0, 0, byte(t), 0, 0) }

// Error returns the reply that reports err.
func Error(err error) Message { return New(Rlerror).U32(uint32(fs.Errno(err))) }

// Seal fills in the size and the tag.
func (m Message) Seal(tag uint16) Message {
	binary.LittleEndian.PutUint32(m, uint32(len(m)))
	binary.LittleEndian.PutUint16(m[5:], tag)
	return m
}

// Size returns the size that the header states.
func (m Message) Size() int { return int(binary.LittleEndian.Uint32(m)) }

// Type returns the message's type.
func (m Message) Type() Type { return Type(m[4]) }

// Tag returns what pairs a request with its reply.
func (m Message) Tag() uint16 { return binary.LittleEndian.Uint16(m[5:]) }

// Body returns a decoder for the fields.
func (m Message) Body() *Decoder { return &Decoder{rest: m[HeaderSize:]} }

// U8 appends a byte.
func (m Message) U8(v uint8) Message { return append(m, v) }

// U16 appends a 16-bit number.
func (m Message) U16(v uint16) Message { return binary.LittleEndian.AppendUint16(m, v) }

// U32 appends a 32-bit number.
func (m Message) U32(v uint32) Message { return binary.LittleEndian.AppendUint32(m, v) }

// U64 appends a 64-bit number.
func (m Message) U64(v uint64) Message { return binary.LittleEndian.AppendUint64(m, v) }

// Text appends a string, which must be shorter than 64 KiB.
func (m Message) Text(s string) Message { return append(m.U16(uint16(len(s))), s...) }

// Data appends the payload of a read, a write or a listing.
func (m Message) Data(p []byte) Message { return append(m.U32(uint32(len(p))), p...) }

// Read reads a message of at most limit bytes, into a buffer from allocate if
// that is not nil. It returns io.EOF only between messages.
func Read(r io.Reader, limit int, allocate func(size int) []byte) (Message, error) {
	header := make(Message, HeaderSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	size := header.Size()
	if size < HeaderSize || size > limit {
		return nil, fs.Errorf(syscall.EPROTO, "a 9P message claims %d bytes, but the limit is %d", size, limit)
	}
	var m Message
	if allocate == nil {
		m = make(Message, size)
	} else {
		m = allocate(size)
	}
	copy(m, header)
	if _, err := io.ReadFull(r, m[HeaderSize:]); err != nil {
		return nil, fs.Errorf(syscall.ECONNRESET, "a 9P message was cut short: %v", err)
	}
	return m, nil
}
