// Package api shows the sandboxes over HTTP. It is a view of the same core as
// the file tree, with the same errors.
//
// A route decodes a request of package ops, which decides who may make it. This
// package only tells who the caller is, and bounds what HTTP itself can cost:
// rates, bodies and connections.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/keyed"
	"harness/mountd/internal/login"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/web"
)

// Config is what a Server is made of.
type Config struct {
	Ops       *ops.Service
	Host      *sandbox.Host
	Agents    *agent.Service
	Tokens    *token.Store
	Operators []login.Address
	Metrics   *Metrics
	Limits    Limits
	Shutdown  func() // asks the daemon to end, and returns at once
}

// Limits bound what a caller may ask for. Zero means the default.
type Limits struct {
	Body     int64 // bytes of JSON or ctl lines
	Upload   int64 // bytes of a file or an archive
	Rate     int   // requests a second, for each token and each guest
	Sessions int   // operators logged in
}

func (l Limits) withDefaults() Limits {
	return Limits{Body: cmp.Or(l.Body, 8<<20), Upload: cmp.Or(l.Upload, 16<<30), Rate: cmp.Or(l.Rate, 100), Sessions: cmp.Or(l.Sessions, 64)}
}

// A Server is the API of one daemon, on any number of listeners and links.
type Server struct {
	Config
	Rates *web.Rates // which the other views of HTTP count toward too

	mux       *http.ServeMux
	gate      *login.Gate
	links     tally            // of open connections, by guest
	sockets   tally            // of open WebSockets, by guest
	bulkCalls keyed.Semaphores // by account
	fileLocks keyed.Semaphores // by sandbox
	terminals terminals
	ending    ending
	probe     singleflight.Group
	draining  atomic.Bool

	// Closing an http.Server leaves its WebSockets open; ending their context does not.
	ctx    context.Context
	cancel context.CancelFunc
}

// New returns a server that is not yet listening.
func New(config Config) *Server {
	config.Limits = config.Limits.withDefaults()
	s := &Server{Config: config, mux: http.NewServeMux(), Rates: web.NewRates(config.Limits.Rate),
		gate: login.NewGate(config.Operators, config.Limits.Sessions)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.Metrics.watch(s.Host)
	for _, route := range routes() {
		s.mux.Handle(route.pattern, route)
	}
	return s
}

// ServeLocal serves a listener that only the daemon's user can reach, until Close.
func (s *Server) ServeLocal(listener net.Listener) {
	s.serve(s.ctx, listener, func(*http.Request) (caller, error) { return caller{Caller: ops.Owner()}, nil })
}

// ServeNetwork serves a listener whose clients need a token, until Close.
func (s *Server) ServeNetwork(listener net.Listener) { s.serve(s.ctx, listener, s.authenticate) }

const requestPatience = 30 * time.Second

func (s *Server) serve(ctx context.Context, listener net.Listener, identify func(*http.Request) (caller, error)) {
	server := &http.Server{ReadHeaderTimeout: requestPatience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		DisableGeneralOptionsHandler: true, ErrorLog: slog.NewLogLogger(s.Host.Log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.dispatch(w, r, identify) })}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(listener)
}

// Close ends every listener, connection and call.
func (s *Server) Close() error {
	s.cancel()
	return nil
}
