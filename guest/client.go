// Package guest is the host's client of the init that runs as PID 1 in every
// guest: it runs jobs, reaches the root disk, carries the network and shared
// folders, and freezes and wakes the machine.
//
// A Client is safe for concurrent use. It trusts nothing that the guest sends,
// holds a bounded amount of it, and returns from every call when that call's
// context ends. Its streams survive lost connections for any length of time.
package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest/internal/link"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// A Dialer connects to the guest's end of the link. It is retried until the
// context ends, and called again if the connection later breaks.
type Dialer func(context.Context) (net.Conn, error)

// An Init describes the program at the other end, which may be as old as the
// commit that it was restored from.
type Init struct {
	Version  int
	Features []string
	Kernel   string
}

// A Client talks to one guest.
type Client struct {
	link    *link.Host
	mux     *mux.Session
	peer    Init
	control *control
	starts  atomic.Uint64
	clock   clockKeeper

	serveCall  atomic.Pointer[func(net.Conn)]
	packets    *Packets
	provisions provisions

	files *guestFiles
}

// Connect starts the link anew, after a boot or a restore. The streams of any
// earlier client end, and its jobs go on.
func Connect(ctx context.Context, dial Dialer) (*Client, error) {
	host, err := link.Start(ctx, link.Dialer(dial))
	if err != nil {
		return nil, err
	}
	c := &Client{link: host, files: newGuestFiles(), provisions: newProvisions()}
	c.packets = newPackets(c)
	if err := c.begin(); err != nil {
		_ = host.Close()
		return nil, err
	}
	return c, nil
}

// begin never waits for the guest: its few bytes fit in the link's window.
func (c *Client) begin() error {
	var about protocol.About
	if err := protocol.Decode(c.link.About, &about); err != nil {
		return err
	}
	c.peer = Init{Version: c.link.Version, Kernel: protocol.Printable(about.Kernel)}
	for _, feature := range about.Features {
		c.peer.Features = append(c.peer.Features, protocol.Printable(feature))
	}
	c.mux = protocol.HostMux(c.link)
	stream, err := c.open(protocol.Append(nil, protocol.OpenControl, nil))
	if err != nil {
		return err
	}
	c.control = newControl(c.link, stream)
	c.clock.since = time.Now()
	go c.keepClock()
	go c.acceptStreams()
	return nil
}

// Suspend drops the connection. Streams and calls wait until Continue.
func (c *Client) Suspend() { c.link.Suspend() }

// Continue goes on with the same guest, which may now be in a VMM restored from
// its capture. No stream notices. If ctx ends first, the client is suspended.
func (c *Client) Continue(ctx context.Context, dial Dialer) error {
	return c.link.Continue(ctx, link.Dialer(dial))
}

// Close ends every call and stream, with ENOTCONN. The guest's jobs go on.
func (c *Client) Close() error { return errors.Join(c.link.Close(), c.mux.Close()) }

// Done is closed when the client is, or when the guest has broken the protocol.
// A lost connection does not close it.
func (c *Client) Done() <-chan struct{} { return c.link.Done() }

// Init describes the guest's init.
func (c *Client) Init() Init {
	peer := c.peer
	peer.Features = slices.Clone(peer.Features)
	return peer
}

// open makes a stream and sends its first message. It waits while the link does.
func (c *Client) open(first []byte) (protocol.Socket, error) {
	if c.mux.Len() >= protocol.MaxStreams {
		return protocol.Socket{}, fs.Errorf(syscall.EMFILE, "too many jobs are running in the guest; end some of them")
	}
	stream, err := c.mux.Open()
	if err != nil {
		return protocol.Socket{}, c.explain(err)
	}
	socket := protocol.Socket{Stream: stream}
	if _, err := stream.Write(first); err != nil {
		_ = socket.Close()
		return protocol.Socket{}, c.explain(err)
	}
	return socket, nil
}

// openWithin is open with a context. A stream that opens too late goes to undo.
func (c *Client) openWithin(ctx context.Context, first []byte, undo func(protocol.Socket)) (protocol.Socket, error) {
	if ctx.Err() != nil {
		return protocol.Socket{}, unanswered(ctx)
	}
	type outcome struct {
		stream protocol.Socket
		err    error
	}
	opened := make(chan outcome)
	go func() {
		stream, err := c.open(first)
		select {
		case opened <- outcome{stream, err}:
		case <-ctx.Done():
			if err == nil {
				undo(stream)
			}
		}
	}()
	select {
	case o := <-opened:
		return o.stream, o.err
	case <-ctx.Done():
		return protocol.Socket{}, unanswered(ctx)
	}
}

// explain says why a stream failed. A violation ends the whole client.
func (c *Client) explain(err error) error {
	if errors.Is(err, syscall.EPROTO) {
		c.link.Fail(err)
	}
	if reason := c.link.Err(); reason != nil {
		return reason
	}
	return fs.Errorf(syscall.ECONNRESET, "the guest ended the stream early (%w); try again", err)
}

func unanswered(ctx context.Context) error {
	return fmt.Errorf("the guest did not answer: %w", context.Cause(ctx))
}

func hangUp(stream protocol.Socket) { _ = stream.Close() }
