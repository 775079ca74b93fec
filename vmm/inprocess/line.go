package inprocess

import (
	"context"
	"net"
	"sync"
)

// A line is the guest's end of a connection. It buffers both directions, so the
// guest never waits for the host. The link's window bounds what it holds.
type line struct {
	conn    net.Conn
	pending chan struct{} // tells write that there may be more; closed to end it

	mu      sync.Mutex
	in, out []byte
}

// Dial implements vmm.Machine.
func (m *Machine) Dial(context.Context) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended() {
		return nil, errEnded()
	}
	m.hangUp()
	hostEnd, guestEnd := net.Pipe()
	m.line = &line{conn: guestEnd, pending: make(chan struct{}, 1)}
	m.guest.Connect()
	go m.line.read(m.work)
	go m.line.write()
	return hostEnd, nil
}

// hangUp loses whatever is on its way. It is called with m.mu held.
func (m *Machine) hangUp() {
	if m.line != nil {
		_ = m.line.conn.Close()
		close(m.line.pending)
		m.line = nil
	}
}

func (l *line) read(arrived chan struct{}) {
	buf := make([]byte, 32<<10)
	for {
		n, err := l.conn.Read(buf)
		if err != nil {
			return
		}
		l.mu.Lock()
		l.in = append(l.in, buf[:n]...)
		l.mu.Unlock()
		notify(arrived)
	}
}

func (l *line) write() {
	for range l.pending {
		l.mu.Lock()
		out := l.out
		l.out = nil
		l.mu.Unlock()
		if len(out) > 0 {
			_, _ = l.conn.Write(out) // the host may have hung up
		}
	}
}

func (l *line) take() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	in := l.in
	l.in = nil
	return in
}

func (l *line) give(out []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = append(l.out, out...)
	notify(l.pending)
}
