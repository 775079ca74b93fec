package pid1

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// connectTime matters only when a listener's backlog is full.
const connectTime = time.Minute

func servePort(stream *mux.Stream, body []byte) {
	var port protocol.Port
	if protocol.Decode(body, &port) != nil {
		return
	}
	conn, err := dialPort(port.Number)
	if sendReply(stream, protocol.ReplyTo(0, err)); err == nil {
		splice(conn, &protocol.Pipe{Stream: stream}, func() { reset(conn) })
	}
}

func dialPort(port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: connectTime, KeepAlive: -1}
	for _, address := range []string{"127.0.0.1", "::1", protocol.Address} {
		to := netip.AddrPortFrom(netip.MustParseAddr(address), port)
		conn, err := dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, to)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, fs.Errorf(unix.ETIMEDOUT, "the program on port %d of the guest accepts no connection; see whether it has hung", port)
		}
	}
	return nil, fs.Errorf(unix.ECONNREFUSED, "nothing listens on port %d in the guest; start the server first", port)
}
