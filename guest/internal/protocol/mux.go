package protocol

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"harness/guest/internal/link"
)

// muxConfig lets a stream wait for as long as a sandbox may be paused.
func muxConfig() *yamux.Config {
	const never = 100 * 365 * 24 * time.Hour // yamux has no way to say it
	return &yamux.Config{
		AcceptBacklog:          256,
		KeepAliveInterval:      never,
		ConnectionWriteTimeout: never,
		MaxStreamWindowSize:    512 << 10,
		LogOutput:              io.Discard,
	}
}

// GuestMux multiplexes the guest's end of the link.
func GuestMux(conn *link.Conn) (*yamux.Session, error) {
	return yamux.Server(conn, muxConfig())
}

// HostMux multiplexes the host's end. Streams that the guest opens beyond the
// backlog are reset.
func HostMux(host *link.Host) (*yamux.Session, error) {
	config := muxConfig()
	// This only frees streams that the host has finished with and the guest keeps open.
	config.StreamCloseTimeout = 10 * time.Second
	config.AcceptBacklog = 64
	return yamux.Client(&guard{Host: host}, config)
}

// A guard keeps from yamux what would cost it without bound: pings, each of
// which gets a goroutine.
type guard struct {
	*link.Host
	frames muxScanner
}

func (g *guard) Read(p []byte) (int, error) {
	n, err := g.Host.Read(p)
	if err == nil {
		err = g.frames.scan(p[:n])
	}
	if err != nil {
		g.Fail(err)
		return 0, err
	}
	return n, nil
}

// Close is called by yamux when it gives up, which is the guest's doing unless
// the link has been closed first.
func (g *guard) Close() error {
	g.Fail(Violation("a broken stream"))
	return g.Host.Close()
}

// A muxScanner follows the frames of yamux's wire format.
type muxScanner struct {
	header [12]byte
	have   int
	body   int64
}

func (s *muxScanner) scan(p []byte) error {
	const data, ping = 0, 2
	for len(p) > 0 {
		skipped := min(s.body, int64(len(p)))
		s.body, p = s.body-skipped, p[skipped:]
		n := copy(s.header[s.have:], p)
		if s.have, p = s.have+n, p[n:]; s.have < len(s.header) {
			break
		}
		s.have = 0
		switch s.header[1] {
		case data:
			s.body = int64(binary.BigEndian.Uint32(s.header[8:]))
		case ping:
			return Violation("a ping")
		}
	}
	return nil
}

// Interrupt makes a stream's waiting reads and writes fail, now and later.
func Interrupt(stream *yamux.Stream) { _ = stream.SetDeadline(time.Unix(1, 0)) }

// A Socket is a stream whose Close ends both directions and never waits.
// That of a plain stream only ends the writing, and waits for the link.
type Socket struct{ *yamux.Stream }

// Close ends the stream.
func (s Socket) Close() error {
	Interrupt(s.Stream)
	go func() { _ = s.Stream.Close() }()
	return nil
}
