package pid1

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const (
	resolverAddress = "127.0.0.53"
	gatewayResolver = protocol.Gateway + ":53"
	maxQueries      = 64
	queryTime       = 10 * time.Second
	maxDatagram     = 4096
)

// A resolver answers for the guest's own names, and leaves others to the gateway.
// Were the host name in /etc/hosts, every fork would have to change its disk.
type resolver struct {
	own netip.Addr // what the host name stands for
}

func (r resolver) start() error {
	// With these options, a job's own name server can still bind the wildcard
	// address. Over TCP it has to ask for SO_REUSEPORT too.
	shared := func(option int) *net.ListenConfig {
		return &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
			return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, 1) })
		}}
	}
	conn, udpErr := shared(unix.SO_REUSEADDR).ListenPacket(context.Background(), "udp4", resolverAddress+":53")
	if udpErr == nil {
		go r.serveUDP(conn)
	}
	tcp := shared(unix.SO_REUSEPORT)
	tcp.SetMultipathTCP(false)
	listener, tcpErr := tcp.Listen(context.Background(), "tcp4", resolverAddress+":53")
	if tcpErr == nil {
		go r.serveTCP(listener)
	}
	return failed("start its resolver", errors.Join(udpErr, tcpErr))
}

func (r resolver) answer(query []byte) (reply []byte, own bool, err error) {
	hostname, _ := os.Hostname() // with no name, every query is passed on
	return ownNames{hostname, r.own}.answer(query)
}

func (r resolver) serveUDP(conn net.PacketConn) {
	buf, slots := make([]byte, maxDatagram), make(chan struct{}, maxQueries)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			report(failed("go on resolving names", err))
			return
		}
		switch reply, own, err := r.answer(buf[:n]); {
		case err != nil:
		case own:
			_, _ = conn.WriteTo(reply, from) // the client asks again
		default:
			query := bytes.Clone(buf[:n])
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				if relayed, err := relayDatagram(query); err == nil {
					reply = relayed
				}
				_, _ = conn.WriteTo(reply, from)
			}()
		}
	}
}

func (r resolver) serveTCP(listener net.Listener) {
	for slots := make(chan struct{}, maxQueries); ; {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // descriptors or memory may come back
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			r.serveConn(conn)
			_ = conn.Close()
		}()
	}
}

// serveConn answers queries until the client has been quiet for a while.
func (r resolver) serveConn(conn net.Conn) {
	for {
		_ = conn.SetDeadline(time.Now().Add(3 * queryTime)) // it fails only once closed
		query, err := readFramed(conn)
		if err != nil {
			return
		}
		reply, own, err := r.answer(query)
		if err != nil {
			return
		}
		if !own {
			if relayed, err := askGateway("tcp4", framed(query), readFramed); err == nil {
				reply = relayed
			}
		}
		if _, err := conn.Write(framed(reply)); err != nil {
			return
		}
	}
}

// relayDatagram asks again over TCP for a reply that was cut short, which some
// clients can't. One that said how much it takes gets no more than that.
func relayDatagram(query []byte) ([]byte, error) {
	const flagsByte, truncated = 2, 0x02
	short, err := askGateway("udp4", query, readDatagram)
	if err != nil || len(short) <= flagsByte || short[flagsByte]&truncated == 0 {
		return short, err
	}
	whole, err := askGateway("tcp4", framed(query), readFramed)
	if len(whole) > datagramLimit(query) {
		return short, nil
	}
	return whole, err
}

// datagramLimit returns the size of reply that a query allows with EDNS, if it does.
func datagramLimit(query []byte) int {
	var message dnsmessage.Message
	if message.Unpack(query) == nil {
		for _, extra := range message.Additionals {
			if extra.Header.Type == dnsmessage.TypeOPT {
				return int(extra.Header.Class)
			}
		}
	}
	return maxDatagram
}

func askGateway(network string, query []byte, read func(io.Reader) ([]byte, error)) ([]byte, error) {
	dialer := net.Dialer{Timeout: queryTime, KeepAlive: -1}
	conn, err := dialer.DialContext(context.Background(), network, gatewayResolver)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(queryTime)) // it fails only once closed
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	return read(conn)
}

func readDatagram(conn io.Reader) ([]byte, error) {
	message := make([]byte, maxDatagram)
	n, err := conn.Read(message)
	return message[:n], err
}

// framed puts a message's size before it, as DNS over TCP does.
func framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
}

func readFramed(conn io.Reader) ([]byte, error) {
	var size [2]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return nil, err
	}
	message := make([]byte, binary.BigEndian.Uint16(size[:]))
	_, err := io.ReadFull(conn, message)
	return message, err
}
