package egress

import (
	"fmt"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// A tcpStack is gVisor's TCP, set up to answer for every address.
type tcpStack struct {
	stack *stack.Stack
	nic   nic
}

// A nic puts gVisor's packets on the link's queue.
type nic struct {
	*channel.Endpoint
	link *link
}

func (n nic) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		n.link.send(packet.ToView())
	}
	return packets.Len(), nil
}

func newTCPStack(l *link) (*tcpStack, error) {
	const id = 1
	s := &tcpStack{
		stack: stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
		}),
		// The guest's own MTU bounds segments, through the MSS of its SYN.
		nic: nic{Endpoint: channel.New(0, maxPacket, ""), link: l},
	}
	s.nic.LinkEPCapabilities = stack.CapabilityRXChecksumOffload
	set := func(option tcpip.SettableTransportProtocolOption) tcpip.Error {
		return s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option)
	}
	for _, err := range []tcpip.Error{
		set(&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: sendBuffer, Max: sendBuffer}),
		set(&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: tcpBuffer, Max: tcpBuffer}),
		set(new(tcpip.TCPSACKEnabled(true))),
		// The link never reorders, and RACK would take a busy guest for loss.
		set(new(tcpip.TCPRecovery(0))),
		// Nor does it deliver late, and lingering endpoints would be unbounded.
		set(new(tcpip.TCPTimeWaitTimeoutOption(0))),
		s.stack.CreateNIC(id, s.nic),
		s.stack.SetPromiscuousMode(id, true),
		s.stack.SetSpoofing(id, true),
	} {
		if err != nil {
			s.close()
			return nil, fmt.Errorf("cannot set up the guest's TCP: %s", err)
		}
	}
	s.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: id}})
	connections := make(slots, maxConnections)
	// The forwarder drops what is over its limit, so ours comes first and resets.
	forwarder := tcp.NewForwarder(s.stack, tcpBuffer, 2*maxConnections, func(request *tcp.ForwarderRequest) {
		l.acceptTCP(request, connections)
	})
	s.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, forwarder.HandlePacket)
	return s, nil
}

func (s *tcpStack) receive(packet header.IPv4) {
	inbound := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
	s.nic.InjectInbound(ipv4.ProtocolNumber, inbound)
	inbound.DecRef()
}

func (s *tcpStack) close() { s.stack.Destroy() }
