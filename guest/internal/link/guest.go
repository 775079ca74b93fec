package link

import (
	"io"
	"sync"
)

// A Guest is the guest's end of the link.
type Guest struct {
	// About goes to the host in every welcome, and is at most 4 KiB.
	About        []byte
	SharedBuffer SharedBuffer
	// Accept gets each new stream once the one before is closed. It must not block.
	Accept func(*Conn)

	mu     sync.Mutex
	stream nonce
	conn   *Conn
}

// Serve speaks on port until reading it fails. The port is one connection, or a
// serial line on which hosts come and go unseen. Close it before serving another.
func (g *Guest) Serve(port io.ReadWriter) error {
	var (
		in   = newInbox()
		last tail
		conn *Conn
		w    *wire
	)
	for {
		fresh, err := in.fill(port)
		if err != nil {
			return err
		}
		if h, ok := last.push(fresh); ok {
			in.clear()
			conn, w = g.greet(port, h)
			continue
		}
		if w != nil {
			// What makes no sense is a cut frame, and a hello will follow.
			if live, _ := conn.receive(w, in); live {
				continue
			}
		}
		w = nil
		in.clear()
	}
}

func (g *Guest) greet(port io.Writer, h hello) (*Conn, *wire) {
	g.mu.Lock()
	defer g.mu.Unlock()
	answer := welcome{version: Version, about: g.About, sharedBuffer: g.SharedBuffer.Address}
	if g.conn != nil {
		answer.received = g.conn.detach()
	}
	if h.anew && h.stream != g.stream {
		if g.conn != nil {
			_ = g.conn.Close()
		}
		g.stream, g.conn, answer.received = h.stream, newConn(false), 0
		g.conn.sharedBuffer = g.SharedBuffer
		g.Accept(g.conn)
	}
	answer.accepted = g.conn != nil && h.stream == g.stream && g.conn.rewind(h.received) == nil
	through := g.SharedBuffer.open(h.nonce.tag())
	if _, err := port.Write(answer.encode(h.nonce)); err != nil || !answer.accepted {
		return nil, nil
	}
	return g.conn, g.conn.attach(port, h.nonce.tag(), through)
}
