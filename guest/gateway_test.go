package guest_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"harness/guest"
)

// A gateway is the one other machine on a guest's network. It lives in this
// process, and forwards nothing.
type gateway struct {
	stack   *stack.Stack
	packets atomic.Int64 // from the guest
}

func (b *box) gateway(t testing.TB) *gateway {
	const nic = 1
	g := &gateway{stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})}
	device, packets := channel.New(4096, guest.MTU, ""), b.Packets()
	own := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: atGateway(0).Addr.WithPrefix()}
	equal(t, g.stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPRecovery(0))), nil)
	equal(t, g.stack.CreateNIC(nic, device), nil)
	equal(t, g.stack.AddProtocolAddress(nic, own, stack.AddressProperties{}), nil)
	g.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer g.stack.Close()
		defer cancel()
		for buf := make([]byte, guest.MTU); ; g.packets.Add(1) {
			n, err := packets.Read(buf)
			if err != nil {
				return
			}
			packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(buf[:n])})
			device.InjectInbound(ipv4.ProtocolNumber, packet)
			packet.DecRef()
		}
	}()
	go func() {
		for packet := device.ReadContext(ctx); packet != nil; packet = device.ReadContext(ctx) {
			view := packet.ToView()
			_, _ = packets.Write(view.AsSlice()) // the reader sees the end
			view.Release()
			packet.DecRef()
		}
	}()
	return g
}

func atGateway(port uint16) tcpip.FullAddress {
	return tcpip.FullAddress{Addr: tcpip.AddrFrom4(netip.MustParseAddr(guest.Gateway).As4()), Port: port}
}

func (g *gateway) serve(t testing.TB, port uint16, serve func(net.Conn)) {
	listener, err := gonet.ListenTCP(g.stack, atGateway(port), ipv4.ProtocolNumber)
	check(t, err)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
}

// serveNames says that every name is the gateway's. For long.test it says so only over TCP.
func (g *gateway) serveNames(t testing.TB) {
	answer := func(query []byte, overTCP bool) []byte {
		var m dnsmessage.Message
		if m.Unpack(query) != nil {
			return nil
		}
		q := m.Questions[0]
		m.Response, m.Truncated = true, !overTCP && q.Name.String() == "long.test."
		if q.Type == dnsmessage.TypeA && !m.Truncated {
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body:   &dnsmessage.AResource{A: atGateway(0).Addr.As4()},
			}}
		}
		reply, _ := m.Pack()
		return reply
	}
	conn, err := gonet.DialUDP(g.stack, new(atGateway(53)), nil, ipv4.ProtocolNumber)
	check(t, err)
	go func() {
		for buf := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(buf[:n], false), from)
		}
	}()
	g.serve(t, 53, func(conn net.Conn) {
		var size [2]byte
		var query bytes.Buffer
		_, _ = io.ReadFull(conn, size[:])
		_, _ = io.CopyN(&query, conn, int64(size[1]))
		reply := answer(query.Bytes(), true)
		_, _ = conn.Write(append([]byte{0, byte(len(reply))}, reply...))
	})
}
