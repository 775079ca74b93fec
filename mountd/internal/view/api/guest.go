package api

import (
	"context"
	"net"
	"net/http"
	"sync"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

// These bound what one guest can cost the daemon.
const (
	maxGuestConns   = 32
	maxGuestSockets = 4 // of those, as each may buffer tens of megabytes
	maxGuestBody    = 1 << 20
)

// GuestCalls returns the extension that opens the API to guests.
func (s *Server) GuestCalls() sandbox.Extension { return guestCalls{server: s} }

type guestCalls struct {
	sandbox.NoHooks
	server *Server
}

func (guestCalls) Name() string { return "guest-api" }

// Connect tells whose call it is from the link that it came over, and from
// nothing that the guest says.
func (g guestCalls) Connect(_ context.Context, box sandbox.Handle, client *guest.Client) {
	client.HandleCalls(func(conn net.Conn) {
		defer conn.Close()
		if caller := g.server.Host.ByID(box.ID()); caller != nil {
			g.server.ServeGuest(conn, caller)
		}
	})
}

// ServeGuest serves one connection from a sandbox's link, with that guest's
// rights, and returns when it is closed. A guest that has too many open finds
// the next one closed at once.
func (s *Server) ServeGuest(conn net.Conn, guest *sandbox.Sandbox) {
	defer conn.Close()
	if !s.links.enter(guest.ID(), maxGuestConns) {
		return
	}
	defer s.links.leave(guest.ID())
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	only := &soleListener{ctx: ctx, conn: watchedConn{conn, cancel}}
	s.serve(ctx, only, func(*http.Request) (caller, error) {
		return caller{Caller: ops.Guest(guest.ID()), account: "guest " + guest.ID()}, nil
	})
}

// A watchedConn tells when it is closed, which http.Server does not once a
// WebSocket has taken it over.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// A soleListener accepts one connection, and then waits for ctx to end.
type soleListener struct {
	ctx  context.Context
	conn net.Conn
	once sync.Once
}

func (l *soleListener) Accept() (conn net.Conn, err error) {
	if l.once.Do(func() { conn = l.conn }); conn != nil {
		return conn, nil
	}
	<-l.ctx.Done()
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }

// maxBulkCalls is how many diffs and archives a token or a session gets at once.
const maxBulkCalls = 4

// inBulk has a call wait for others of its caller, where the memory that it takes follows
// what a guest has put on its disk.
func (q *request) inBulk(serve func() error) error {
	if q.caller.account == "" {
		return serve()
	}
	most := maxBulkCalls
	if q.caller.IsGuest() {
		most = 1
	}
	release, err := q.bulkCalls.TakeOneOf(q.context(), q.caller.account, most)
	if err != nil {
		return err
	}
	defer release()
	return serve()
}
