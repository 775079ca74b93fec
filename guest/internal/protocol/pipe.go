package protocol

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/mux"
)

// maxPiece lets a piece of a Pipe and all its headers fit in one frame of the link.
const maxPiece = 32000

// A Pipe is a connection carried on a stream. It marks the end of each direction
// with a message, since a stream's own end can't be told from a lost link, and
// since the host resets a stream soon after closing it, with whatever is unread.
type Pipe struct {
	*mux.Stream
	closed atomic.Bool

	reading sync.Mutex
	header  [HeaderSize]byte
	have    int // of the header
	left    int // of the body
	readErr error

	writing  sync.Mutex
	piece    []byte
	writeErr error
}

// Read gives io.EOF at the peer's CloseWrite, and ECONNRESET if the stream ends
// without one. It may go on after a deadline has passed.
func (p *Pipe) Read(b []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for p.readErr == nil && p.left == 0 && !p.closed.Load() {
		n, err := p.Stream.Read(p.header[p.have:])
		if p.have += n; err != nil {
			return 0, p.explain(err)
		}
		if p.have == HeaderSize {
			p.begin(Kind(p.header[0]), binary.LittleEndian.Uint32(p.header[1:]))
		}
	}
	if p.closed.Load() {
		return 0, net.ErrClosed
	}
	if p.readErr != nil {
		return 0, p.readErr
	}
	n, err := p.Stream.Read(b[:min(len(b), p.left)])
	p.left -= n
	return n, p.explain(err)
}

func (p *Pipe) begin(kind Kind, size uint32) {
	switch p.have = 0; {
	case kind == Input && size <= MaxBody:
		p.left = int(size)
	case kind == InputEnd && size == 0:
		p.readErr = io.EOF
	default:
		p.readErr = Violation("a malformed piece of a connection")
	}
}

func (p *Pipe) Write(b []byte) (sent int, err error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	for sent < len(b) {
		if p.closed.Load() {
			return sent, net.ErrClosed
		}
		size := min(len(b)-sent, maxPiece)
		if err := p.send(Input, b[sent:sent+size]); err != nil {
			return sent, err
		}
		sent += size
	}
	return sent, nil
}

// send fails for good once it has failed, as half a message may have gone out.
func (p *Pipe) send(kind Kind, body []byte) error {
	if p.writeErr == nil {
		p.piece = append(AppendHeader(p.piece[:0], kind, len(body)), body...)
		_, err := p.Stream.Write(p.piece)
		p.writeErr = p.explain(err)
	}
	return p.writeErr
}

// CloseWrite ends this direction alone.
func (p *Pipe) CloseWrite() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if errors.Is(p.writeErr, syscall.EPIPE) {
		return nil
	}
	err := p.send(InputEnd, nil)
	if err == nil {
		p.writeErr = fs.Errorf(syscall.EPIPE, "this direction of the connection has been closed")
	}
	return err
}

func (p *Pipe) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case p.closed.Load():
		return net.ErrClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return os.ErrDeadlineExceeded
	}
	return fs.Errorf(syscall.ECONNRESET, "the connection across the guest's link was cut; connect again")
}

// Finish is the host's way to close, and does not wait. What was written still
// arrives. It calls freed once the guest has let go too, or the linger is over;
// a linger of 0 has no end.
func (p *Pipe) Finish(linger time.Duration, freed func()) {
	if p.closed.Swap(true) {
		return
	}
	p.Interrupt()
	go func() {
		defer freed()
		p.settle(linger)
		go func() {
			if p.CloseWrite() != nil {
				_ = p.Stream.Close()
				return
			}
			_, _ = p.Stream.Write(Append(nil, Abandon, nil)) // the guest may have let go first
		}()
		_, _ = io.Copy(io.Discard, p.Stream)
		_ = p.Stream.Close()
	}()
}

// Close is the guest's way to close, and does not wait. Unless CloseWrite came
// first, the host sees a reset.
func (p *Pipe) Close() error {
	if p.closed.Swap(true) {
		return nil
	}
	p.Interrupt()
	go func() {
		p.settle(0)
		_ = p.Stream.Close()
		_, _ = io.Copy(io.Discard, p.Stream)
	}()
	return nil
}

// settle waits for the interrupted calls to return, and sets a new deadline.
func (p *Pipe) settle(limit time.Duration) {
	p.reading.Lock()
	defer p.reading.Unlock()
	p.writing.Lock()
	defer p.writing.Unlock()
	var deadline time.Time
	if limit > 0 {
		deadline = time.Now().Add(limit)
	}
	_ = p.SetDeadline(deadline) // it never fails
}

// AwaitFinish is for after io.EOF. It returns when either end has closed.
func (p *Pipe) AwaitFinish() {
	p.reading.Lock()
	defer p.reading.Unlock()
	if !p.closed.Load() {
		_, _ = p.Stream.Read(p.header[:])
	}
}
