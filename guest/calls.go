package guest

import (
	"context"
	"net"
	"net/http"

	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// maxCalls bounds the connections that one guest may have to the API.
const maxCalls = 32

// HandleCalls has serve called, in a goroutine of its own, for each connection
// that a program in the guest makes to its HARNESS_URL. The connection is closed
// when serve returns. Until this is called, and beyond 32 at once, the program
// gets a 503.
//
// If Freeze is given the context of a request that net/http read from such a
// connection, a copy restored from that freeze answers the request with "restored".
func (c *Client) HandleCalls(serve func(net.Conn)) { c.serveCall.Store(&serve) }

func (c *Client) acceptCall(stream *mux.Stream, slots chan struct{}) bool {
	serve := c.serveCall.Load()
	if serve == nil || len(slots) == cap(slots) {
		return false
	}
	slots <- struct{}{}
	conn := &call{Pipe: &protocol.Pipe{Stream: stream}, client: c, freed: func() { <-slots }}
	go func() {
		(*serve)(conn)
		_ = conn.Close()
	}()
	return true
}

// A call is a connection from the guest to the API.
type call struct {
	*protocol.Pipe
	client *Client
	freed  func()
}

// Close lingers without limit, since a call may have paused its own guest.
func (c *call) Close() error {
	c.Finish(0, c.freed)
	return nil
}

func (c *call) LocalAddr() net.Addr  { return callAddr{c.client, c.ID()} }
func (c *call) RemoteAddr() net.Addr { return c.LocalAddr() }

// A callAddr names a call. net/http puts it in the context of each request.
type callAddr struct {
	client *Client
	stream uint32
}

func (callAddr) Network() string { return "link" }
func (callAddr) String() string  { return "guest" }

// cause returns the stream of this guest's call that ctx descends from, or 0.
func (c *Client) cause(ctx context.Context) uint64 {
	if addr, ok := ctx.Value(http.LocalAddrContextKey).(callAddr); ok && addr.client == c {
		return uint64(addr.stream)
	}
	return 0
}
