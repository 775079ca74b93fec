// Package protocol is what the host and init say on the link: the
// multiplexer, the kinds of stream, and their messages. Decoding checks every
// length before it allocates. Numbers here are fixed for good. A message may
// gain fields at its end, which older readers ignore.
package protocol

import (
	"encoding/binary"
	"io"

	"harness/guest/internal/link"
)

// A Kind says what a message is. The first message says what its stream is for.
type Kind byte

// Messages that open a stream.
const (
	OpenControl Kind = 1  // then Requests, each answered by a Reply unless its Call is 0
	OpenFiles   Kind = 2  // then 9P2000.L
	OpenStart   Kind = 3  // a Start; then a job's messages
	OpenAttach  Kind = 4  // an Attach; then a job's messages
	OpenInput   Kind = 5  // an Attachment; then Input and InputEnd
	OpenPort    Kind = 6  // a Port; then a Reply, and a Pipe
	OpenPut     Kind = 7  // a Put; then a Reply
	OpenUser    Kind = 8  // a User; then a Reply, and the User in full
	OpenView    Kind = 9  // then 9P2000.L, across mounts
	OpenMounts  Kind = 10 // then a Reply, and the Mounts
	OpenWatch   Kind = 11 // a Watch; then a Reply, and a watch's messages
)

// Messages that open a stream from the guest.
const (
	OpenCall    Kind = 48 // then a Pipe to the API
	OpenPackets Kind = 49 // then IP packets either way, each after its length
	OpenShare   Kind = 50 // a Share; then 9P2000.L, which the host serves
)

// Messages on the control stream. All but Answer hold a Request.
const (
	Answer   Kind = 16 // a Reply; also the guest's first message about a job
	Freeze   Kind = 17
	Thaw     Kind = 18
	Wake     Kind = 19
	Shutdown Kind = 20
	Signal   Kind = 21
	Release  Kind = 22
	Present  Kind = 23 // answers a Reply to call 0, by which a frozen guest asks for the host
	Mount    Kind = 24
	Unmount  Kind = 25
	Grow     Kind = 30 // the root filesystem, to the size of its disk
)

// Messages about a job.
const (
	Stdout   Kind = 32 // bytes
	Stderr   Kind = 33 // bytes
	Exited   Kind = 34 // an Exit, after all output
	Stored   Kind = 35 // Offsets: the guest may forget the output before them
	Resize   Kind = 36 // a Size
	Abandon  Kind = 37 // the host gave up waiting for the start, or has closed a Pipe
	Input    Kind = 38 // bytes
	InputEnd Kind = 39
)

// Messages about a watch.
const (
	PollWatch Kind = 40 // a Poll; answered by a Reply, and unless that is a failure by Changed
	Changed   Kind = 41 // Changes
)

// Limits, in bytes.
const (
	MaxBody   = 128 << 10 // of any message but a Start or a Reply
	MaxReply  = 1 << 20
	MaxScript = 16 << 20
	MaxStart  = MaxScript + 4<<20
	// OutputWindow is how much the guest keeps of each output before the job
	// blocks. The host must report Stored well before that.
	OutputWindow = 256 << 10
)

// HeaderSize is the size of a kind and a 32-bit length.
const HeaderSize = 5

// A Body is the content of a message. One method both encodes and decodes it.
type Body interface{ fields(*codec) }

// AppendHeader starts a message whose body is size bytes.
func AppendHeader(buf []byte, kind Kind, size int) []byte {
	return binary.LittleEndian.AppendUint32(append(buf, byte(kind)), uint32(size))
}

// Append adds a whole message to buf. The body may be nil.
func Append(buf []byte, kind Kind, body Body) []byte {
	start := len(buf)
	buf = AppendHeader(buf, kind, 0)
	if body != nil {
		buf = Encode(buf, body)
	}
	binary.LittleEndian.PutUint32(buf[start+1:], uint32(len(buf)-start-HeaderSize))
	return buf
}

// A Reader reads messages, and never reads past the end of one.
type Reader struct {
	From   io.Reader
	header [HeaderSize]byte
	buf    []byte
}

// Next returns a message of at most limit bytes, valid until the next call.
func (r *Reader) Next(limit int) (Kind, []byte, error) {
	if _, err := io.ReadFull(r.From, r.header[:]); err != nil {
		return 0, nil, err
	}
	size := int64(binary.LittleEndian.Uint32(r.header[1:]))
	if size > int64(limit) {
		return 0, nil, Violation("an oversized message")
	}
	if size > int64(len(r.buf)) {
		r.buf = make([]byte, min(max(int(size), 2*len(r.buf)), limit))
	}
	_, err := io.ReadFull(r.From, r.buf[:size])
	return Kind(r.header[0]), r.buf[:size], err
}

// Violation is the error for something that the peer must never send.
func Violation(what string) error { return link.Violation(what) }
