package egress

import (
	"testing"

	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

func TestOnlyAFewDownloadsGetAWideBuffer(t *testing.T) {
	l := newLink(t.Context(), nil)
	s, err := newTCPStack(l)
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	connect := func() *growth {
		endpoint, err := s.stack.NewEndpoint(tcp.ProtocolNumber, ipv4.ProtocolNumber, new(waiter.Queue))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(endpoint.Close)
		return &growth{options: endpoint.SocketOptions(), wide: l.wide}
	}
	send := func(g *growth, size int, wantBuffer int64) {
		t.Helper()
		if g.count(size); g.options.GetSendBufferSize() != wantBuffer {
			t.Fatalf("after %d bytes the buffer is %d, not %d", g.sent, g.options.GetSendBufferSize(), wantBuffer)
		}
	}
	var download *growth
	for range maxWide {
		download = connect()
		send(download, sendBuffer, sendBuffer)
		send(download, 1, wideBuffer)
	}
	late := connect()
	send(late, wideBuffer, sendBuffer)
	download.end()
	send(late, 1, wideBuffer)
}
