package protocol

import (
	"time"

	"harness/guest/internal/link"
	"harness/guest/internal/mux"
)

// MaxStreams bounds what a guest can make the host hold. A job takes one
// stream, and a second if it gets input.
const MaxStreams = 1024

// GuestMux multiplexes the guest's end of the link.
func GuestMux(conn *link.Conn) *mux.Session {
	return mux.New(conn, mux.Options{FirstID: 2, Backlog: MaxStreams, Follow: true})
}

// HostMux multiplexes the host's end. Its linger only frees streams that the
// host has finished with and the guest keeps open.
func HostMux(host *link.Host) *mux.Session {
	return mux.New(host, mux.Options{FirstID: 1, Backlog: 64, Linger: 10 * time.Second})
}

// A Socket is a stream whose Close ends both directions.
type Socket struct{ *mux.Stream }

// Close ends the stream.
func (s Socket) Close() error {
	s.Interrupt()
	return s.Stream.Close()
}
