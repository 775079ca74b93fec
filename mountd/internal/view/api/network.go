package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/sshd"
)

func networkRoutes() []route {
	all := []route{
		{"POST /sandboxes/{id}/allow", "Add rules that allow to the network policy", asks(ops.Allow{})},
		{"POST /sandboxes/{id}/deny", "Add rules that deny to the network policy", asks(ops.Deny{})},
		{"GET /sandboxes/{id}/netlog", "List what the guest was allowed and denied", asks(ops.Netlog{})},
		{"GET /sandboxes/{id}/ports", "List the forwarded ports", asks(ops.Ports{})},
		{"POST /sandboxes/{id}/ssh", "Register an SSH key", asks(ops.Authorize{})},
		{"DELETE /sandboxes/{id}/ssh", "Revoke an SSH key", asks(ops.Unauthorize{})},
		{"GET /sandboxes/{id}/ssh/ws", "Speak SSH over a WebSocket", asksThen(ops.DialSSH{}, serveSSH).upgrading()},
	}
	for _, prefix := range sandboxPrefixes() {
		all = append(all, portRoutes(prefix)...)
	}
	return all
}

// portRoutes are the ways into the guest of the sandbox at a path.
func portRoutes(prefix string) []route {
	all := []route{
		{"POST " + prefix + "/ports", "Forward a port of the host's loopback", asks(ops.Forward{}).creating()},
		{"DELETE " + prefix + "/ports/{port}", "Stop forwarding a host's port", asks(ops.Unforward{})},
		{"GET " + prefix + "/ssh", "List the SSH keys", asks(ops.SSHKeys{})},
	}
	return append(all, proxyRoutes(prefix+"/port/{port}/{path...}")...)
}

func proxyRoutes(path string) (all []route) {
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
		proxy := handles(ops.Proxy{}, proxyToPort).sending(anyBytes)
		if method != "GET" {
			proxy = proxy.receiving(anyBytes)
		}
		all = append(all, route{method + " " + path, "Pass a request on to a guest's port", proxy})
	}
	return all
}

// proxyToPort keeps the caller's token from the guest.
func proxyToPort(q *request) error {
	port, err := ops.ParsePort(q.r.PathValue("port"), 1)
	if err != nil {
		return err
	}
	dial, err := ask(q, ops.Proxy{On: q.on(), Port: port})
	if err != nil {
		return err
	}
	prefix, escaped, _ := strings.Cut(q.r.URL.EscapedPath()+"/", "/port/"+q.r.PathValue("port")+"/")
	escaped = strings.TrimSuffix(escaped, "/") // the one that was added, for a path that ends at the port
	proxy := httputil.ReverseProxy{FlushInterval: -1, ErrorLog: slog.NewLogLogger(q.Host.Log.Handler(), slog.LevelDebug),
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }},
		Rewrite: func(r *httputil.ProxyRequest) {
			to := r.Out.URL
			to.Scheme, to.Host, to.Path, to.RawPath = "http", fmt.Sprint("localhost:", port), "/"+q.r.PathValue("path"), "/"+escaped
			r.Out.Host = to.Host
			r.Out.Header.Del("Authorization")
			r.Out.Header.Set("X-Forwarded-Prefix", fmt.Sprint(prefix, "/port/", port))
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) {
			err = statusError{http.StatusBadGateway, fs.Errorf(fs.Errno(failure), "port %d of %s did not answer: %w", port, q.sandbox.Name(), failure)}
		}}
	proxy.ServeHTTP(q.w, q.r)
	return err
}

func serveSSH(q *request, server ops.SSHServer) error {
	return q.upgradeToConn(func(conn net.Conn) { _ = sshd.ServeSandbox(q.context(), server, conn) })
}
