package e2b

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/feature/build/interpreter"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b/call"
)

const (
	envdPort        = 49983
	interpreterPort = 49999 // it runs code, so it is never public

	sandboxHeader = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
)

var (
	idPattern   = regexp.MustCompile(`^[0-9a-f]{24}$`)
	hostPattern = regexp.MustCompile(`^([0-9]{1,5})-([0-9a-f]{24})\.`)
)

// A destination is the port of a guest that a request is for.
type destination struct {
	sandbox string // its ID or name
	port    uint16 // 0 if what was given is none
}

// destinationOf reads a Host of the form PORT-ID.DOMAIN, or else the SDKs' headers.
func destinationOf(r *http.Request) (to destination, isForGuest bool) {
	id, port := r.Header.Get(sandboxHeader), cmp.Or(r.Header.Get(portHeader), strconv.Itoa(envdPort))
	if parts := hostPattern.FindStringSubmatch(strings.ToLower(r.Host)); parts != nil {
		port, id = parts[1], parts[2]
	}
	to.sandbox = id
	if number, err := ops.ParsePort(port, 1); err == nil {
		to.port = number
	}
	return to, id != ""
}

// domainOf is what the SDKs put after PORT-ID. Without one they would use E2B's own.
// Browsers and curl take every name under localhost for loopback.
func domainOf(r *http.Request) string {
	host, port, err := net.SplitHostPort(r.Host)
	if err == nil && net.ParseIP(host).IsLoopback() {
		return "localhost:" + port
	}
	return cmp.Or(r.Host, "localhost")
}

func (s *Server) serveGuest(c *call.Call, to destination) error {
	if to.port == 0 {
		_, err := ops.ParsePort(c.R.Header.Get(portHeader), 1)
		return ops.Blame("the sandbox's port", err)
	}
	var err error
	if c.Sandbox, err = s.Ops.Admit(c.Caller, ops.Sandbox{}, ops.On{Sandbox: to.sandbox}); err != nil {
		return call.ErrNotRunning(to.sandbox)
	}
	if err := c.Sandbox.Backlog.Wait(c.R.Context()); err != nil {
		return err
	}
	described, err := call.Ask(c, ops.Sandbox{On: c.On()})
	if err == nil && isPaused(described) {
		err = s.autoResume(c, described)
	}
	switch {
	case err != nil:
		return err
	case to.port != envdPort:
		return s.proxy(c, to.port, described.Labels[hostMaskLabel])
	case c.R.URL.Path == "/health":
		return c.Send(http.StatusNoContent, nil)
	}
	s.envd.ServeHTTP(c.W, c.R)
	return nil
}

// proxy passes a request on to the guest, without the tokens that let it in.
func (s *Server) proxy(c *call.Call, port uint16, hostMask string) error {
	dial, err := call.Ask(c, ops.Proxy{On: c.On(), Port: port})
	if err != nil {
		return err
	}
	info := c.Sandbox.Info()
	runsCells := interpreter.Serves(info.Shape.Service)
	proxy := httputil.ReverseProxy{FlushInterval: -1, ErrorLog: slog.NewLogLogger(c.Host.Log.Handler(), slog.LevelDebug),
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", fmt.Sprint("localhost:", port), r.In.URL.RawQuery
			if hostMask != "" {
				r.Out.Host = strings.ReplaceAll(hostMask, "${PORT}", fmt.Sprint(port))
			}
			withoutSecrets(r.Out.Header, s.Tokens)
			if port == interpreterPort && runsCells {
				interpreter.TellEnv(r.Out.Header, info.Settings.Env)
			}
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			if port == interpreterPort && !runsCells {
				failure = fmt.Errorf("%w; run_code needs a sandbox from the template %s", failure, image.Interpreter)
			}
			// The SDKs know this refusal by the words "port is not open".
			err = call.WithStatus(http.StatusBadGateway, fs.Errorf(fs.Errno(failure), "The sandbox is running but port is not open: %d: %w", port, failure))
			if !c.Sandbox.Listed() {
				err = call.ErrNotRunning(c.Sandbox.ID())
			}
		}}
	proxy.ServeHTTP(c.W, c.R)
	return err
}

// withoutSecrets goes by the values, as the guest's own servers often use these names for theirs.
func withoutSecrets(header http.Header, tokens *token.Store) {
	header.Del(trafficHeader)
	for _, name := range []string{accessHeader, "X-API-Key"} {
		if slices.ContainsFunc(header.Values(name), tokens.IsSecret) {
			header.Del(name)
		}
	}
}
