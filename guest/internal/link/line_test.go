package link

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// A cut says where a connection breaks: after so many bytes in either direction.
type cut struct{ Down, Up int }

// A line is a serial line that hosts use in turn. Reads come in pieces of any
// size, and what a host leaves unread is met by the next one or lost.
type line struct {
	mu           sync.Mutex
	changed      sync.Cond
	random       *rand.Rand
	cuts         []cut
	down, up     []byte
	plug         *plug
	closed       bool
	carried      int
	sharedBuffer SharedBuffer
	reliable     bool // the host can always reach the shared buffer

	// If set, the guest sees connections, as on vsock.
	onDial func(io.ReadWriter)
}

func newLine(seed uint64, cuts []cut) *line {
	l := &line{random: rand.New(rand.NewPCG(seed, 0)), cuts: cuts}
	l.changed.L = &l.mu
	return l
}

func (l *line) change(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
	l.changed.Broadcast()
}

func (l *line) take(p []byte, from *[]byte) int {
	n := copy(p[:min(len(p), 1<<l.random.IntN(16))], *from)
	*from, l.carried = (*from)[n:], l.carried+n
	return n
}

func (l *line) dial(context.Context) (net.Conn, error) {
	p := &plug{line: l, left: cut{1 << 30, 1 << 30}}
	l.change(func() {
		if len(l.cuts) > 0 {
			p.left, l.cuts = l.cuts[0], l.cuts[1:]
		}
		if l.onDial != nil {
			l.down, l.up = nil, nil
		} else if l.random.IntN(2) == 0 {
			l.up = l.up[l.random.IntN(len(l.up)+1):]
		}
		l.plug = p
	})
	if l.onDial != nil {
		l.onDial(port{l, p})
	}
	return p, nil
}

// A port is the guest's end: of one connection, or of them all if only is nil.
type port struct {
	*line
	only *plug
}

func (p port) dead() bool { return p.closed || p.only != nil && p.only != p.plug }

func (p port) Read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.down) == 0 && !p.dead() {
		p.changed.Wait()
	}
	if p.dead() {
		return 0, io.EOF
	}
	return p.take(b, &p.down), nil
}

func (p port) Write(b []byte) (n int, err error) {
	p.change(func() {
		if p.dead() {
			err = io.ErrClosedPipe
		} else {
			p.up, n = append(p.up, b...), len(b)
		}
	})
	return n, err
}

// A plug is one host's connection.
type plug struct {
	net.Conn
	*line
	left   cut
	broken bool
}

func (p *plug) Read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.up) == 0 && !p.broken && p.left.Up > 0 {
		p.changed.Wait()
	}
	if p.broken || p.left.Up == 0 {
		return 0, io.EOF
	}
	n := p.take(b[:min(len(b), p.left.Up)], &p.up)
	p.left.Up -= n
	return n, nil
}

func (p *plug) Write(b []byte) (n int, err error) {
	p.change(func() {
		if !p.broken {
			n = min(len(b), p.left.Down)
			p.down, p.left.Down = append(p.down, b[:n]...), p.left.Down-n
		}
		if n < len(b) {
			p.broken, err = true, io.ErrClosedPipe
		}
	})
	return n, err
}

const sharedBufferAddress = 1 << 30

func (p *plug) ReadAt(b []byte, address int64) (int, error) {
	return p.reach(1000, func() int { return copy(b, p.sharedBuffer.Bytes[address-sharedBufferAddress:]) })
}

func (p *plug) WriteAt(b []byte, address int64) (int, error) {
	return p.reach(4, func() int { return copy(p.sharedBuffer.Bytes[address-sharedBufferAddress:], b) })
}

// reach fails once in so many times.
func (p *plug) reach(times int, move func() int) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reliable && p.random.IntN(times) == 0 {
		return 0, io.ErrClosedPipe
	}
	return move(), nil
}

func (p *plug) Close() error {
	p.change(func() { p.broken = true })
	return nil
}

func (p *plug) SetDeadline(time.Time) error { return nil }
