package egress_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

func TestConnectionsAreBoundedAndLeaveNothing(t *testing.T) {
	w := newWorld()
	w.serve(t, "203.0.113.1:7", echo)
	before := runtime.NumGoroutine()
	g := w.guest(t, "public")
	var conns []net.Conn
	for range 512 {
		conns = append(conns, g.connect("tcp", "203.0.113.1:7"))
	}
	g.wantRefused("203.0.113.1:7")
	g.wantLog("too many connections")
	for _, conn := range conns[:10] {
		check(conn.Close())
	}
	eventually(t, "there is room again", func() bool { return g.network.Connections() == 502 })
	g.wantEcho(g.connect("tcp", "203.0.113.1:7"))
	g.unplug()
	eventually(t, "all has ended", func() bool { return g.network.Connections() == 0 && runtime.NumGoroutine() <= before })
}

func TestUDPFlowsAreBounded(t *testing.T) {
	w := newWorld()
	w.serveUDPEcho(t, "203.0.113.1:7")
	g := w.guest(t, "public")
	for range 256 {
		g.wantEcho(g.connect("udp", "203.0.113.1:7"))
	}
	must(g.connect("udp", "203.0.113.1:7").Write([]byte("x")))
	g.wantUnreachable()
	g.wantLog("too many UDP flows")
}

func TestQueriesAndTheLogAreBounded(t *testing.T) {
	w, flood := newWorld(), new(script)
	for i := range 20_000 {
		flood.packets = append(flood.packets, packetTo([4]byte{10, 0, 2, 2}, 17, queryDatagram(fmt.Sprint("n", i, ".test"))))
	}
	network, start := open(t, w.config()).Network(policy("public"), nil), time.Now()
	check(network.Serve(t.Context(), flood))
	if _, asked := w.seen(); float64(len(asked)) > 1000+200*time.Since(start).Seconds() {
		t.Errorf("%d lookups in %v", len(asked), time.Since(start))
	}
	log := network.Log()
	if len(log) != 1000 || !strings.Contains(fmt.Sprint(log), "too many queries") {
		t.Errorf("the log has %d entries, the last being %v", len(log), log[len(log)-1])
	}
}

func queryDatagram(name string) []byte {
	question := query(name, dns.TypeA)
	return append([]byte{9, 9, 0, 53, 0, byte(8 + len(question)), 0, 0}, question...)
}

// A script is a link that plays packets, and then ends or waits.
type script struct {
	packets [][]byte
	reading chan<- struct{}
	hold    <-chan struct{}
	written chan<- []byte
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.packets) == 0 {
		if s.hold != nil {
			s.reading <- struct{}{}
			<-s.hold
		}
		return 0, io.EOF
	}
	size := copy(p, s.packets[0])
	s.packets = s.packets[1:]
	return size, nil
}

func (s *script) Write(p []byte) (int, error) {
	select {
	case s.written <- bytes.Clone(p):
	default:
	}
	return len(p), nil
}

func (s *script) Close() error { return nil }

func packetTo(to [4]byte, protocol uint8, payload []byte) []byte {
	packet := header.IPv4(append(make([]byte, header.IPv4MinimumSize), payload...))
	packet.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(packet)), TTL: 64, Protocol: protocol,
		SrcAddr: tcpip.AddrFrom4([4]byte{10, 0, 2, 15}), DstAddr: tcpip.AddrFrom4(to),
	})
	packet.SetChecksum(^packet.CalculateChecksum())
	return packet
}

func segment(flags header.TCPFlags) []byte {
	tcp := make(header.TCP, header.TCPMinimumSize)
	tcp.Encode(&header.TCPFields{SrcPort: 4000, DstPort: 80, DataOffset: header.TCPMinimumSize, Flags: flags, WindowSize: 1000})
	return tcp
}

func TestAnIdleLinkCostsOneGoroutine(t *testing.T) {
	const links = 50
	gateway, reading := open(t, newWorld().config()), make(chan struct{})
	before := runtime.NumGoroutine()
	for range links {
		ipv6 := append([]byte{0x60}, make([]byte, 47)...)
		link := &script{packets: [][]byte{ipv6}, reading: reading, hold: t.Context().Done()}
		go func() { check(gateway.Network(policy("public"), nil).Serve(t.Context(), link)) }()
		<-reading
	}
	if added := runtime.NumGoroutine() - before; added > links {
		t.Errorf("%d links have %d goroutines", links, added)
	}
}

func TestAnswersToStrayPackets(t *testing.T) {
	ping, outside := []byte{8, 0, 0, 0, 0, 1, 0, 1}, [4]byte{203, 0, 113, 1}
	for name, c := range map[string]struct {
		packet []byte
		right  func(reply []byte) bool
	}{
		"a connection from before a restore": {packetTo(outside, 6, segment(header.TCPFlagAck)), func(r []byte) bool { return header.TCP(r).Flags().Contains(header.TCPFlagRst) }},
		"a ping of the gateway":              {packetTo([4]byte{10, 0, 2, 2}, 1, ping), func(r []byte) bool { return r[0] == 0 && r[7] == 1 }},
		"a ping of another":                  {packetTo(outside, 1, ping), func(r []byte) bool { return r[0] == 3 }},
		"another protocol":                   {packetTo(outside, 132, ping), func(r []byte) bool { return r[0] == 3 }},
	} {
		written := make(chan []byte, 1)
		link := &script{packets: [][]byte{c.packet}, reading: make(chan struct{}, 1), hold: t.Context().Done(), written: written}
		network := open(t, newWorld().config()).Network(policy("public"), nil)
		go func() { check(network.Serve(t.Context(), link)) }()
		if reply := header.IPv4(<-written); !reply.IsChecksumValid() || !c.right(reply.Payload()) {
			t.Errorf("%s got %x", name, reply)
		}
	}
}

func FuzzPackets(f *testing.F) {
	f.Add(uint8(17), true, queryDatagram("example.test"))
	f.Add(uint8(17), false, []byte{9, 9, 0, 7, 0, 9, 0, 0, 'x'})
	f.Add(uint8(6), false, segment(header.TCPFlagSyn))
	f.Add(uint8(1), true, []byte{8, 0, 0, 0, 0, 1, 0, 1})
	f.Add(uint8(0), false, packetTo([4]byte{203, 0, 113, 1}, 6, segment(header.TCPFlagSyn)))
	f.Fuzz(func(t *testing.T, protocol uint8, toGateway bool, payload []byte) {
		to := [4]byte{203, 0, 113, 1}
		if toGateway {
			to = [4]byte{10, 0, 2, 2}
		}
		w := newWorld()
		link := &script{packets: [][]byte{packetTo(to, protocol, payload), payload}}
		check(open(t, w.config()).Network(policy("none"), nil).Serve(t.Context(), link))
		if escaped := slices.Concat(w.seen()); len(escaped) > 0 {
			t.Errorf("under none, the host turned to %v", escaped)
		}
	})
}

func TestAnUnfinishedHandshakeEndsWithTheLink(t *testing.T) {
	w := newWorld()
	w.serve(t, "203.0.113.1:80", echo)
	hold, written, served := make(chan struct{}), make(chan []byte, 1), make(chan error)
	syn := packetTo([4]byte{203, 0, 113, 1}, 6, segment(header.TCPFlagSyn))
	network := open(t, w.config()).Network(policy("public"), nil)
	go func() {
		served <- network.Serve(t.Context(), &script{packets: [][]byte{syn}, reading: make(chan struct{}, 1), hold: hold, written: written})
	}()
	if flags := header.TCP(header.IPv4(<-written).Payload()).Flags(); flags != header.TCPFlagSyn|header.TCPFlagAck {
		t.Errorf("the SYN got %v", flags)
	}
	close(hold)
	check(<-served)
	eventually(t, "the connection is released", func() bool { return network.Connections() == 0 })
}
