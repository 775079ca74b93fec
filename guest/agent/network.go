package agent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const resolverAddress = "127.0.0.53"

// startNetwork brings loopback up and makes the host name resolve. The agent
// answers for that name over DNS: were it in /etc/hosts, every fork would have
// to change its disk.
func startNetwork() error {
	if err := raiseLoopback(); err != nil {
		return failed("bring up loopback", err)
	}
	// With this option, a job's own name server can still bind the wildcard address.
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	}}
	conn, err := shared.ListenPacket(context.Background(), "udp4", resolverAddress+":53")
	if err != nil {
		return failed("start its resolver", err)
	}
	go resolve(conn)
	return errors.Join(
		os.MkdirAll("/etc", 0o755),
		ensureLine("/etc/hosts", "localhost", "127.0.0.1\tlocalhost\n::1\tlocalhost\n"),
		ensureLine("/etc/resolv.conf", "nameserver", "nameserver "+resolverAddress+"\n"),
	)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// ensureLine puts lines at the top of a file that does not mention word.
func ensureLine(path, word, lines string) error {
	text, _ := os.ReadFile(path) // a missing file is an empty one
	if bytes.Contains(text, []byte(word)) {
		return nil
	}
	return os.WriteFile(path, append([]byte(lines), text...), 0o644)
}

func resolve(conn net.PacketConn) {
	query := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(query)
		if err != nil {
			report(failed("go on resolving names", err))
			return
		}
		hostname, _ := os.Hostname() // with no name, every query is refused
		if reply, err := answer(query[:n], hostname); err == nil {
			_, _ = conn.WriteTo(reply, from) // the client asks again
		}
	}
}

// answer gives the host name a loopback address, and refuses every other name.
func answer(query []byte, hostname string) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	switch {
	case !strings.EqualFold(question.Name.String(), hostname+"."):
		reply.RCode = dnsmessage.RCodeRefused
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 1, 1}},
		}}
	}
	return reply.Pack()
}
