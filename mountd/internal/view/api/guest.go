package api

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
)

// These bound what one guest can cost the daemon.
const (
	maxGuestConns   = 32
	maxGuestSockets = 4       // of those, as each may buffer tens of megabytes
	maxGuestBody    = 1 << 20 // also of each output of an exec
	maxGuestJobs    = 64      // running in one sandbox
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
		return caller{guest: guest, account: "guest " + guest.ID()}, nil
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

// asSocket counts a guest's WebSocket for as long as it is served.
func (q *request) asSocket(serve func(*request) error) error {
	if guest := q.caller.guest; guest != nil {
		if !q.sockets.enter(guest.ID(), maxGuestSockets) {
			return fs.Errorf(syscall.EDQUOT, "a guest may have %d WebSockets open; close one, or use POST exec", maxGuestSockets)
		}
		defer q.sockets.leave(guest.ID())
	}
	return serve(q)
}

// maxBulkCalls is how many diffs and archives a token or a session gets at once.
const maxBulkCalls = 4

// inBulk has a call wait for its turn, where the memory that it takes follows
// what a guest has put on its disk.
func (q *request) inBulk(serve func() error) error {
	if q.caller.account == "" {
		return serve()
	}
	most := maxBulkCalls
	if q.caller.guest != nil {
		most = 1
	}
	release, err := q.bulkTurns.takeOneOf(q.context(), q.caller.account, most)
	if err != nil {
		return err
	}
	defer release()
	return serve()
}

// checkHistoryQuota keeps a guest from filling the store with commits or branches.
func (q *request) checkHistoryQuota(what string, count int) error {
	if q.caller.guest != nil && count >= q.Limits.GuestCommits {
		return fs.Errorf(syscall.EDQUOT, "%s has %d %s, and a guest may not go past %d; remove some, or raise limits.guest_commits in config.toml",
			q.sandbox.Name(), count, what, q.Limits.GuestCommits)
	}
	return nil
}

func (q *request) checkCommitQuota() error {
	return q.checkHistoryQuota("commits", len(q.sandbox.Commits()))
}

// checkBorrowQuota takes a checked ref. Going to another sandbox's commit keeps
// its history here, which is as good as committing. So is going back into an
// agent's turn, which then ends in a commit again.
func (q *request) checkBorrowQuota(ref string) error {
	if name, _, foreign := strings.Cut(ref, "@"); foreign && name != q.sandbox.Name() || len(q.team().Sessions()) > 0 {
		return q.checkCommitQuota()
	}
	return nil
}

func (q *request) checkBranchQuota() error {
	return q.checkHistoryQuota("branches", len(q.sandbox.Branches()))
}

func (q *request) checkJobQuota() error {
	if q.caller.guest == nil {
		return nil
	}
	running := 0
	for _, j := range q.sandbox.Jobs().List() {
		if j.Status().Phase == job.Running {
			running++
		}
	}
	if running >= maxGuestJobs {
		return fs.Errorf(syscall.EDQUOT, "%s has %d jobs running, and a guest may start no more; wait for one to end", q.sandbox.Name(), running)
	}
	if q.sandbox.Info().Settings.Autocommit {
		return q.checkCommitQuota()
	}
	return nil
}
