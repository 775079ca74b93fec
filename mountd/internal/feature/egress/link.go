package egress

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// Serve acts on the packets of a guest, one for each Read and Write of
// packets, until that or ctx ends. It then closes packets and the guest's
// connections. An orderly end is no error.
func (n *Network) Serve(ctx context.Context, packets io.ReadWriteCloser) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	closePackets := sync.OnceValue(packets.Close)
	defer func() { _ = closePackets() }()
	context.AfterFunc(ctx, func() { _ = closePackets() })

	var l *link
	defer func() {
		if cancel(); l != nil && l.tcp != nil {
			l.tcp.close()
		}
	}()
	space := make([]byte, maxPacket)
	for {
		size, err := packets.Read(space)
		if err != nil {
			if ctx.Err() != nil || errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		packet := header.IPv4(space[:size])
		if !packet.IsValid(size) || addrOf(packet.SourceAddress()) != guestAddr() {
			continue
		}
		if l == nil {
			l = newLink(ctx, n)
			go l.drain(packets)
		}
		if err := l.receive(packet[:packet.TotalLength()]); err != nil {
			return err
		}
	}
}

// A link is the state behind one guest's packets, from the first of them on.
// Its reader never waits for the guest or for the outside.
type link struct {
	*Network
	ctx context.Context // ends with Serve

	outgoing    chan *buffer.View
	queuedBytes atomic.Int64

	tcp  *tcpStack // nil until the first segment
	wide slots

	flowsMu  sync.Mutex
	udpFlows map[udpPorts]*udpFlow

	queries   slots
	queryRate *rate.Limiter
}

func newLink(ctx context.Context, n *Network) *link {
	return &link{
		Network: n, ctx: ctx,
		outgoing: make(chan *buffer.View, maxQueued),
		wide:     make(slots, maxWide),
		udpFlows: map[udpPorts]*udpFlow{},
		queries:  make(slots, maxQueries), queryRate: rate.NewLimiter(queryRate, queryBurst),
	}
}

// slots bound how many of something there are at once.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s }

// receive does not keep packet.
func (l *link) receive(packet header.IPv4) (err error) {
	if packet.FragmentOffset() != 0 {
		return nil
	}
	switch protocol := packet.TransportProtocol(); {
	case packet.More():
		l.refuse(packet, "fragments are not forwarded")
	case protocol == header.TCPProtocolNumber:
		if l.tcp == nil {
			if l.tcp, err = newTCPStack(l); err != nil {
				return err
			}
		}
		l.tcp.receive(packet)
	case protocol == header.UDPProtocolNumber:
		l.receiveUDP(packet)
	case protocol == header.ICMPv4ProtocolNumber:
		l.receiveICMP(packet)
	default:
		l.refuse(packet, "only TCP and UDP are forwarded")
	}
	return nil
}

// receiveICMP answers a ping of the gateway, and refuses any other.
func (l *link) receiveICMP(packet header.IPv4) {
	message := header.ICMPv4(packet.Payload())
	switch {
	case len(message) < header.ICMPv4MinimumSize || message.Type() != header.ICMPv4Echo:
	case addrOf(packet.DestinationAddress()) == gatewayAddr():
		message.SetType(header.ICMPv4EchoReply)
		l.sendICMP(message)
	default:
		l.refuse(packet, "only TCP and UDP are forwarded")
	}
}

func (l *link) refuse(packet header.IPv4, reason denial) {
	l.log.add(outcome("ip", addrOf(packet.DestinationAddress()).String(), reason))
	l.sendUnreachable(quote(packet))
}

// quote returns a copy of what an ICMP error repeats of a packet.
func quote(packet header.IPv4) []byte {
	return append([]byte(nil), packet[:min(len(packet), int(packet.HeaderLength())+8)]...)
}

// sendUnreachable makes the guest's socket fail with ECONNREFUSED.
func (l *link) sendUnreachable(quoted []byte) {
	message := header.ICMPv4(append(make([]byte, header.ICMPv4MinimumSize), quoted...))
	message.SetType(header.ICMPv4DstUnreachable)
	message.SetCode(header.ICMPv4PortUnreachable)
	l.sendICMP(message)
}

func (l *link) sendICMP(message header.ICMPv4) {
	message.SetChecksum(0)
	message.SetChecksum(^checksum.Checksum(message, 0))
	l.sendIP(header.ICMPv4ProtocolNumber, gatewayAddr(), message)
}

func (l *link) sendIP(protocol tcpip.TransportProtocolNumber, from netip.Addr, payload []byte) {
	view := buffer.NewViewSize(header.IPv4MinimumSize + len(payload))
	packet := header.IPv4(view.AsSlice())
	packet.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(packet)), TTL: 64, Protocol: uint8(protocol),
		SrcAddr: tcpip.AddrFrom4(from.As4()), DstAddr: tcpip.AddrFrom4(guestAddr().As4()),
	})
	packet.SetChecksum(^packet.CalculateChecksum())
	copy(packet[header.IPv4MinimumSize:], payload)
	l.send(view)
}

// send drops the packet, as a router does, if the guest is too far behind.
func (l *link) send(packet *buffer.View) {
	size := int64(packet.Size())
	if l.queuedBytes.Add(size) <= maxQueuedBytes {
		select {
		case l.outgoing <- packet:
			return
		default:
		}
	}
	l.queuedBytes.Add(-size)
	packet.Release()
}

func (l *link) drain(packets io.Writer) {
	for {
		select {
		case packet := <-l.outgoing:
			// If the link has ended, Serve's read says so.
			_, _ = packets.Write(packet.AsSlice())
			l.queuedBytes.Add(-int64(packet.Size()))
			packet.Release()
		case <-l.ctx.Done():
			return
		}
	}
}

func addrOf(address tcpip.Address) netip.Addr { return netip.AddrFrom4(address.As4()) }
