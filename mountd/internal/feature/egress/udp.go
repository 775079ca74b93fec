package egress

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
)

const maxDatagram = maxPacket - header.IPv4MinimumSize - header.UDPMinimumSize

type udpPorts struct {
	guest  uint16
	remote netip.AddrPort
}

type udpFlow struct {
	datagrams    chan []byte
	waitingBytes atomic.Int64
}

func (l *link) receiveUDP(packet header.IPv4) {
	datagram := header.UDP(packet.Payload())
	if len(datagram) < header.UDPMinimumSize || int(datagram.Length()) != len(datagram) {
		return
	}
	ports := udpPorts{datagram.SourcePort(), netip.AddrPortFrom(addrOf(packet.DestinationAddress()), datagram.DestinationPort())}
	if ports.remote == dnsAddress() {
		l.receiveQuery(ports, datagram.Payload())
		return
	}

	l.flowsMu.Lock()
	defer l.flowsMu.Unlock()
	u := l.udpFlows[ports]
	if u == nil {
		if len(l.udpFlows) >= maxFlows {
			l.refuse(packet, "too many UDP flows")
			return
		}
		u = &udpFlow{datagrams: make(chan []byte, 128)}
		l.udpFlows[ports] = u
		go l.serveUDP(ports, u, quote(packet))
	}
	// Only this goroutine fills the queue, so the send cannot block.
	size := int64(len(datagram.Payload()))
	if len(u.datagrams) < cap(u.datagrams) && u.waitingBytes.Load()+size <= maxFlowBytes {
		u.waitingBytes.Add(size)
		u.datagrams <- bytes.Clone(datagram.Payload())
	}
}

func (l *link) serveUDP(ports udpPorts, u *udpFlow, quoted []byte) {
	ctx, cancel := context.WithCancel(l.ctx)
	f := &flow{protocol: "udp", cancel: cancel}
	conn, err := l.connect(ctx, f, ports.remote)
	if err == nil {
		err = l.relayUDP(ctx, ports, u, conn)
	}
	l.release(f)
	l.flowsMu.Lock()
	delete(l.udpFlows, ports)
	l.flowsMu.Unlock()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		l.sendUnreachable(quoted)
	}
}

// relayUDP ends with os.ErrDeadlineExceeded when the flow has been idle.
func (l *link) relayUDP(ctx context.Context, ports udpPorts, u *udpFlow, conn net.Conn) error {
	defer conn.Close()
	keepAlive := func() { _ = conn.SetReadDeadline(time.Now().Add(flowIdleTimeout)) }
	ended := make(chan error, 1)
	go func() {
		space := make([]byte, maxDatagram)
		for {
			keepAlive()
			size, err := conn.Read(space)
			if err != nil {
				ended <- err
				return
			}
			l.sendUDP(ports, space[:size])
		}
	}()
	for ctx.Err() == nil {
		select {
		case datagram := <-u.datagrams:
			u.waitingBytes.Add(-int64(len(datagram)))
			keepAlive()
			if _, err := conn.Write(datagram); err != nil {
				return err
			}
		case err := <-ended:
			return err
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// sendUDP leaves the checksum out, which IPv4 permits.
func (l *link) sendUDP(ports udpPorts, payload []byte) {
	datagram := header.UDP(append(make([]byte, header.UDPMinimumSize, header.UDPMinimumSize+len(payload)), payload...))
	datagram.Encode(&header.UDPFields{SrcPort: ports.remote.Port(), DstPort: ports.guest, Length: uint16(len(datagram))})
	l.sendIP(header.UDPProtocolNumber, ports.remote.Addr(), datagram)
}
