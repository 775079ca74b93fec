package guest

import (
	"context"
	"net"
	"time"

	"harness/guest/internal/protocol"
)

// portLinger is how long a program has to read what was sent before a Close.
const portLinger = time.Minute

// Dial connects to a TCP port that a program in the guest listens on, at the
// loopback address or the guest's own. The connection also has CloseWrite.
func (c *Client) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if err := c.need(protocol.FeaturePorts); err != nil {
		return nil, err
	}
	stream, err := c.ask(ctx, protocol.OpenPort, &protocol.Port{Number: port})
	if err != nil {
		return nil, err
	}
	return &portConn{Pipe: &protocol.Pipe{Stream: stream.Stream}, port: port}, nil
}

type portConn struct {
	*protocol.Pipe
	port uint16
}

func (c *portConn) Close() error {
	c.Finish(portLinger, func() {})
	return nil
}

func (c *portConn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(Gateway)} }
func (c *portConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: net.ParseIP(Address), Port: int(c.port)}
}
