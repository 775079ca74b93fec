package pid1

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"strings"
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

// startResolver answers for the host name, and leaves other names to the gateway.
// Were the host name in /etc/hosts, every fork would have to change its disk.
func startResolver() error {
	// With this option, a job's own name server can still bind the wildcard address.
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	}}
	conn, err := shared.ListenPacket(context.Background(), "udp4", resolverAddress+":53")
	if err == nil {
		go resolve(conn)
	}
	return failed("start its resolver", err)
}

func resolve(conn net.PacketConn) {
	buf, slots := make([]byte, maxDatagram), make(chan struct{}, maxQueries)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			report(failed("go on resolving names", err))
			return
		}
		hostname, _ := os.Hostname() // with no name, every query is passed on
		switch reply, own, err := answer(buf[:n], hostname); {
		case err != nil:
		case own:
			_, _ = conn.WriteTo(reply, from) // the client asks again
		default:
			query := bytes.Clone(buf[:n])
			slots <- struct{}{}
			go func() {
				defer func() { <-slots }()
				if relayed, err := askGateway(query); err == nil {
					reply = relayed
				}
				_, _ = conn.WriteTo(reply, from)
			}()
		}
	}
}

// answer gives the host name a loopback address. For a name that is not its own
// it returns the reply to send if the gateway has none.
func answer(query []byte, hostname string) (packed []byte, own bool, err error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, false, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, false, err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	switch own = strings.EqualFold(question.Name.String(), hostname+"."); {
	case !own:
		reply.RCode = dnsmessage.RCodeServerFailure
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 1, 1}},
		}}
	}
	packed, err = reply.Pack()
	return packed, own, err
}

// askGateway asks again over TCP for a reply that was cut short, since init
// leaves its own TCP port 53 to jobs.
func askGateway(query []byte) ([]byte, error) {
	const flagsByte, truncated = 2, 0x02
	reply := make([]byte, maxDatagram)
	err := withGateway("udp4", query, func(conn net.Conn) error {
		n, err := conn.Read(reply)
		reply = reply[:n]
		return err
	})
	if err != nil || len(reply) <= flagsByte || reply[flagsByte]&truncated == 0 {
		return reply, err
	}
	err = withGateway("tcp4", append([]byte{byte(len(query) >> 8), byte(len(query))}, query...), func(conn net.Conn) error {
		var size [2]byte
		if _, err := io.ReadFull(conn, size[:]); err != nil {
			return err
		}
		reply = make([]byte, int(size[0])<<8|int(size[1]))
		_, err := io.ReadFull(conn, reply)
		return err
	})
	return reply, err
}

func withGateway(network string, query []byte, read func(net.Conn) error) error {
	dialer := net.Dialer{Timeout: queryTime, KeepAlive: -1}
	conn, err := dialer.DialContext(context.Background(), network, gatewayResolver)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(queryTime)) // it fails only once closed
	if _, err := conn.Write(query); err != nil {
		return err
	}
	return read(conn)
}
