package egress_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"harness/mountd/internal/feature/egress"
)

// A guest is a second user-space stack, whose only link is the one under test.
type guest struct {
	t       testing.TB
	network *egress.Network
	stack   *stack.Stack
	nic     *channel.Endpoint
	ctx     context.Context
	cancel  context.CancelFunc
	unplug  func()
	icmp    chan header.ICMPv4
}

func newGuest(t testing.TB, network *egress.Network) *guest {
	g := &guest{t: t, network: network, nic: channel.New(4096, 65520, ""), icmp: make(chan header.ICMPv4, 1024)}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	address := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFrom4([4]byte{10, 0, 2, 15}).WithPrefix()}
	if g.stack.CreateNIC(1, g.nic) != nil || g.stack.AddProtocolAddress(1, address, stack.AddressProperties{}) != nil {
		t.Fatal("cannot set the guest's stack up")
	}
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: 1}})
	served := make(chan error, 1)
	go func() { served <- network.Serve(context.Background(), g) }()
	g.unplug = sync.OnceFunc(func() {
		g.cancel()
		check(<-served)
		g.stack.Destroy()
	})
	t.Cleanup(g.unplug)
	return g
}

func (g *guest) Read(p []byte) (int, error) {
	packet := g.nic.ReadContext(g.ctx)
	if packet == nil {
		return 0, io.EOF
	}
	defer packet.DecRef()
	view := packet.ToView()
	defer view.Release()
	return copy(p, view.AsSlice()), nil
}

func (g *guest) Write(p []byte) (int, error) {
	if ip := header.IPv4(p); ip.TransportProtocol() == header.ICMPv4ProtocolNumber {
		select {
		case g.icmp <- append(header.ICMPv4(nil), ip.Payload()...):
		default:
		}
	}
	packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(p)})
	defer packet.DecRef()
	g.nic.InjectInbound(ipv4.ProtocolNumber, packet)
	return len(p), nil
}

func (g *guest) Close() error {
	g.cancel()
	return nil
}

func (g *guest) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err != nil {
		answer := g.ask(host, dns.TypeA)
		if len(answer.Answers) == 0 {
			return nil, fmt.Errorf("DNS said %v", answer.RCode)
		}
		host = netip.AddrFrom4(answer.Answers[0].Body.(*dns.AResource).A).String()
	}
	to := netip.MustParseAddrPort(net.JoinHostPort(host, port))
	full := tcpip.FullAddress{Addr: tcpip.AddrFrom4(to.Addr().As4()), Port: to.Port()}
	if network == "udp" {
		conn, err = gonet.DialUDP(g.stack, nil, &full, ipv4.ProtocolNumber)
	} else {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		conn, err = gonet.DialContextTCP(ctx, g.stack, full, ipv4.ProtocolNumber)
	}
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (g *guest) connect(network, address string) net.Conn {
	g.t.Helper()
	conn, err := g.dial(g.t.Context(), network, address)
	if err != nil {
		g.t.Fatalf("connecting to %s: %v\n%s", address, err, g.logText())
	}
	g.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func query(name string, kind dns.Type) []byte {
	message := dns.Message{Questions: []dns.Question{{Name: dns.MustNewName(name + "."), Type: kind, Class: dns.ClassINET}}}
	return must(message.Pack())
}

func (g *guest) ask(name string, kind dns.Type) (answer dns.Message) {
	conn := must(g.dial(g.t.Context(), "udp", "10.0.2.2:53"))
	defer conn.Close()
	must(conn.Write(query(name, kind)))
	space := make([]byte, 512)
	check(answer.Unpack(space[:must(conn.Read(space))]))
	return answer
}

func (g *guest) wantUnreachable() {
	g.t.Helper()
	select {
	case message := <-g.icmp:
		if message.Type() != header.ICMPv4DstUnreachable || message.Code() != header.ICMPv4PortUnreachable {
			g.t.Errorf("got ICMP %x", message)
		}
	case <-time.After(patience):
		g.t.Fatal("no ICMP came")
	}
}
