package egress

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// acceptTCP answers a SYN only once the other side has, so that the guest's
// connect fails as the host's did.
func (l *link) acceptTCP(request *tcp.ForwarderRequest, connections slots) {
	address := netip.AddrPortFrom(addrOf(request.ID().LocalAddress), request.ID().LocalPort)
	if !connections.take() {
		t, _ := l.gateway.target(address)
		l.log.add(outcome("tcp", t.String(), denial("too many connections")))
		request.Complete(true)
		return
	}
	defer connections.give()
	ctx, cancel := context.WithCancel(l.ctx)
	f := &flow{protocol: "tcp", cancel: cancel}
	defer l.release(f)

	if address == dnsAddress() {
		l.converse(ctx, request, l.serveQueries)
		return
	}
	upstream, err := l.connect(ctx, f, address)
	if err != nil {
		request.Complete(true)
		return
	}
	context.AfterFunc(ctx, func() { _ = upstream.Close() })
	l.converse(ctx, request, func(guest net.Conn) error { return l.carry(ctx, f.route, guest, upstream) })
}

// converse completes the handshake and calls talk. The guest gets a reset if
// that fails or ctx ends, so that it cannot take a part for the whole. It
// returns when the connection holds no more memory.
func (l *link) converse(ctx context.Context, request *tcp.ForwarderRequest, talk func(guest net.Conn) error) {
	var events waiter.Queue
	entry, hungUp := waiter.NewChannelEntry(waiter.EventHUp)
	events.EventRegister(&entry)
	defer events.EventUnregister(&entry)
	endpoint, failure := request.CreateEndpoint(&events)
	request.Complete(failure != nil)
	if failure != nil {
		return
	}
	// A probe finds out that the guest has dropped a half-closed connection.
	// Silence proves nothing, for the guest may be paused.
	_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(flowIdleTimeout)))
	_ = endpoint.SetSockOptInt(tcpip.KeepaliveCountOption, math.MaxInt32)
	endpoint.SocketOptions().SetKeepAlive(true)
	guest := gonet.NewTCPConn(&events, endpoint)
	growth := &growth{options: endpoint.SocketOptions(), wide: l.wide}
	defer growth.end()
	defer guest.Close()
	defer endpoint.Abort()
	defer context.AfterFunc(ctx, endpoint.Abort)()
	if talk(guestConn{guest, growth}) != nil {
		return
	}
	_ = guest.CloseWrite()
	// Closing with unread bytes would reset, and lose what is still unsent.
	_ = guest.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, guest)
	for {
		switch tcp.EndpointState(endpoint.State()) {
		case tcp.StateClose, tcp.StateError, tcp.StateTimeWait:
			return
		}
		select {
		case <-hungUp:
		case <-ctx.Done():
			return
		}
	}
}

// A guestConn leaves the real Close to converse.
type guestConn struct {
	*gonet.TCPConn
	growth *growth
}

func (c guestConn) Write(p []byte) (int, error) {
	c.growth.count(len(p))
	return c.TCPConn.Write(p)
}

func (c guestConn) Close() error {
	_ = c.SetReadDeadline(time.Now())
	return c.CloseWrite()
}

// carry moves a connection's bytes, or its requests if they need the daemon.
func (n *Network) carry(ctx context.Context, r route, guest, upstream net.Conn) error {
	const tlsHandshake = 0x16
	if r.forwarded() {
		return n.forwardHTTP(ctx, r, guest, upstream)
	}
	if len(n.secretsFor(r.target)) > 0 {
		early, earlyUpstream := firstWords(guest, upstream)
		guest, upstream = early, earlyUpstream
		if len(earlyUpstream.unread) == 0 && len(early.unread) > 0 && early.unread[0] == tlsHandshake {
			return n.intercept(ctx, r, guest, upstream)
		}
	}
	return splice(guest, upstream)
}

// splice copies both ways, until both have ended or one has failed.
func splice(guest, upstream net.Conn) error {
	ended, answered := make(chan error, 2), make(chan struct{})
	go func() {
		ended <- pour(guest, upstream)
		close(answered)
	}()
	go func() {
		err := pour(upstream, guest)
		// A server may answer and hang up before it has read everything. The
		// guest gets a moment to take that answer before the reset.
		var failed *net.OpError
		if errors.As(err, &failed) && failed.Op == "write" {
			<-answered
			_ = guest.SetReadDeadline(time.Now().Add(time.Second))
			_, err = io.Copy(io.Discard, guest)
		}
		ended <- err
	}()
	if err := <-ended; err != nil {
		return err
	}
	return <-ended
}

// firstWords waits until either side has spoken or ended.
func firstWords(a, b net.Conn) (*replayConn, *replayConn) {
	sides := []*replayConn{{Conn: a}, {Conn: b}}
	done := make(chan struct{})
	for _, side := range sides {
		go func() {
			first := make([]byte, 1)
			size, err := side.Conn.Read(first)
			if side.unread = first[:size]; !timedOut(err) {
				side.failure = err
			}
			done <- struct{}{}
		}()
	}
	<-done
	for _, side := range sides {
		_ = side.SetReadDeadline(time.Now())
	}
	<-done
	for _, side := range sides {
		_ = side.SetReadDeadline(time.Time{})
	}
	return sides[0], sides[1]
}

func timedOut(err error) bool {
	var netErr net.Error
	return errors.As(err, &netErr) && netErr.Timeout()
}
