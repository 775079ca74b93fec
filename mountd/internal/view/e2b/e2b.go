// Package e2b shows the sandboxes to E2B's SDKs, as one more view of the operations.
//
// One listener takes two kinds of request. Those of the REST API carry a key,
// which is a token like any other. Those for a guest name a sandbox and a port,
// and carry a grant of a key for that sandbox. Port 49983 is answered by package
// envd, in the daemon; the others are the guest's own.
//
// The view stores nothing. What E2B knows of a sandbox and harness does not is in its labels.
package e2b

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/keyed"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/envd"
	"harness/mountd/internal/view/e2b/templates"
	"harness/mountd/internal/view/web"
)

// Config is what a Server is made of.
type Config struct {
	call.Config
	Tokens *token.Store
	Rates  *web.Rates
	Net    string // the policy of sandboxes that have none
}

// A Server is E2B's API for one daemon.
type Server struct {
	Config
	rest     *http.ServeMux
	envd     http.Handler
	requests keyed.Semaphores // of creations, by Idempotency-Key
	turns    keyed.Semaphores // by sandbox

	// Closing an http.Server leaves its WebSockets open; ending their context does not.
	ctx    context.Context
	cancel context.CancelFunc
}

// New returns a server that is not yet listening.
func New(config Config) *Server {
	s := &Server{Config: config, rest: http.NewServeMux(), envd: envd.New(config.Config)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, route := range slices.Concat(s.routes(), templates.Routes(config.Config)) {
		s.rest.HandleFunc(route.Pattern, func(_ http.ResponseWriter, r *http.Request) {
			c := call.From(r.Context())
			if err := route.Serve(c); err != nil {
				c.Refuse(err)
			}
		})
	}
	return s
}

const requestPatience = 30 * time.Second

// Serve answers on a listener until Close.
func (s *Server) Serve(listener net.Listener) {
	// The SDKs keep an idle connection for 5 minutes, and do not send again what meets its closing.
	server := &http.Server{ReadHeaderTimeout: requestPatience, IdleTimeout: 6 * time.Minute, MaxHeaderBytes: 64 << 10,
		DisableGeneralOptionsHandler: true, ErrorLog: slog.NewLogLogger(s.Host.Log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return s.ctx }, Handler: http.HandlerFunc(s.dispatch)}
	context.AfterFunc(s.ctx, func() { _ = server.Close() })
	_ = server.Serve(listener)
}

// Close ends the listener, its connections and their calls.
func (s *Server) Close() error {
	s.cancel()
	if closer, ok := s.envd.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	c := call.New(s.Config.Config, w, r.WithContext(ctx))
	serve, err := s.identify(c)
	if err != nil {
		// A stranger may not hold a connection with a body that never ends.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestPatience))
		c.Refuse(err)
		return
	}
	if c.Key != nil {
		defer context.AfterFunc(c.Key.Life(), cancel)()
	}
	if err := serve(c); err != nil {
		c.Refuse(err)
	}
}

// identify finds who calls, counts the request, and returns what serves it.
func (s *Server) identify(c *call.Call) (serve func(*call.Call) error, err error) {
	to, isForGuest := destinationOf(c.R)
	if !isForGuest || to.port == envdPort || to.port == interpreterPort {
		trimSlashes(c.R.URL)
	}
	if isForGuest {
		return func(c *call.Call) error { return s.serveGuest(c, to) }, s.admitToGuest(c, to)
	}
	switch c.R.URL.Path {
	case "/health":
		return func(c *call.Call) error { return c.Send(http.StatusNoContent, nil) }, nil
	case filesPath:
		// A signed address names no sandbox, if the SDK was given E2B_SANDBOX_URL.
		return func(c *call.Call) error { return s.serveGuest(c, destination{c.Sandbox.ID(), envdPort}) }, s.admitSigned(c, s.Host.List())
	}
	key := s.Tokens.Find(c.R.Header.Get("X-API-Key"))
	if key == nil {
		key = call.Signer(s.Tokens, c.R)
	}
	if key == nil {
		return nil, s.turnAway(c, "", call.Unauthorized("the API key is missing, wrong or revoked; make one with harness token create --e2b, and set E2B_API_KEY"))
	}
	return s.serveREST, s.admit(c, key)
}

// trimSlashes is for an SDK whose URL ends in a slash, to which it adds a path that begins with one.
func trimSlashes(u *url.URL) {
	for strings.HasPrefix(u.EscapedPath(), "//") {
		u.Path, u.RawPath = u.Path[1:], strings.TrimPrefix(u.RawPath, "/")
	}
}

func (s *Server) serveREST(c *call.Call) error {
	c.W.Header().Set("X-Content-Type-Options", "nosniff")
	if _, pattern := s.rest.Handler(c.R); pattern == "" {
		return fs.Errorf(syscall.ENOENT, "E2B's API in harness has no route %.20s %.200q", c.R.Method, c.R.URL.Path)
	}
	s.rest.ServeHTTP(c.W, c.R)
	return nil
}

// admit lets a call act as a key, unless that calls too often.
func (s *Server) admit(c *call.Call, key *token.Token) error {
	c.Key, c.Caller = key, ops.Holder(key.ID, key.Rights)
	return s.count(c, "token "+key.ID)
}

func (s *Server) count(c *call.Call, account string) error {
	if _, err := s.Rates.Take(account); err != nil {
		c.W.Header().Set("Retry-After", "1")
		return call.WithStatus(http.StatusTooManyRequests, err)
	}
	return nil
}

// turnAway records that a stranger was refused, and returns err, unless that address calls too often.
func (s *Server) turnAway(c *call.Call, sandbox string, err error) error {
	if err := s.count(c, "address "+addressOf(c.R)); err != nil {
		return err
	}
	s.Ops.Refused(ops.Caller{}.Called("stranger:"+addressOf(c.R)), nil, sandbox, err)
	return err
}

func addressOf(r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return address
}
