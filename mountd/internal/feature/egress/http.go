package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

// serveConn answers the guest's requests on one connection, in either version of HTTP.
func serveConn(ctx context.Context, guest net.Conn, handler http.HandlerFunc) {
	server := http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       silentLog(),
		Protocols:      new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxConnStreams, MaxReadFrameSize: frameSize,
			MaxReceiveBufferPerStream: uploadWindow, MaxReceiveBufferPerConnection: connUploadWindow,
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(isSecure(guest)) // the server does not see that TLS
	_ = server.Serve(listenOn(guest))
}

func isSecure(conn net.Conn) bool {
	_, secure := conn.(*tls.Conn)
	return secure
}

func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }

// misdirected returns what to tell the guest of a request that is not for its
// connection's target, and otherwise nothing.
func (n *Network) misdirected(t target, request *http.Request) string {
	if request.Method != http.MethodConnect && t.answersTo(request.Host) {
		return ""
	}
	n.log.add(outcome("tcp", t.String(), denial("a request for another host")))
	return fmt.Sprintf("harness: this connection is to %s, and carries requests for no other host", t)
}

// explain logs why a request failed, unless it was given up, and returns what to tell the guest.
func (n *Network) explain(ctx context.Context, t target, err error) string {
	reason := newScrubber(n.secretsFor(t)).text(err.Error())
	if ctx.Err() == nil {
		n.log.add(Entry{Verdict: "failed", Protocol: "tcp", Target: t.String(), Detail: reason})
	}
	return fmt.Sprintf("harness: the request to %s failed: %s", t, reason)
}

// serveHTTP reads the guest's plain requests on one connection, and sends those
// that are for its target through transport.
func (n *Network) serveHTTP(ctx context.Context, t target, guest net.Conn, transport roundTripper) {
	serveConn(ctx, guest, func(w http.ResponseWriter, request *http.Request) {
		if refusal := n.misdirected(t, request); refusal != "" {
			http.Error(w, refusal, http.StatusMisdirectedRequest)
			return
		}
		_ = http.NewResponseController(w).EnableFullDuplex()
		defer request.Body.Close()
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", t.String(), r.In.URL.RawQuery
			},
			// The proxy's own context would relay 1xx responses past transport.
			Transport: roundTripper(func(out *http.Request) (*http.Response, error) {
				return transport(out.WithContext(request.Context()))
			}),
			FlushInterval: -1,
			ErrorLog:      silentLog(),
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, n.explain(request.Context(), t, err), http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, request)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// answersTo reports whether a Host header names the target. A server or a
// proxy that has many hosts goes by that header.
func (t target) answersTo(authority string) bool {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = authority
	} else if parsePort(port) != t.port {
		return false
	}
	host = canonicalName(host)
	return host == t.host() || t.name == HostName && host == HostAddress
}

// redialer returns first if it is asked soon, and otherwise follows the same
// route again. What it returns is closed when ctx ends.
func (g *Gateway) redialer(ctx context.Context, r route, first net.Conn) func() (net.Conn, error) {
	var mu sync.Mutex
	stale := time.Now().Add(5 * time.Second)
	forget := func() bool { return true }
	last := first
	return func() (conn net.Conn, err error) {
		mu.Lock()
		defer mu.Unlock()
		if conn, first = first, nil; conn != nil && time.Now().Before(stale) {
			return conn, nil
		}
		// A transport asks again only when it is done with the last one.
		forget()
		_ = last.Close()
		if conn, err = g.dial(ctx, "tcp", r, dialTimeout); err == nil {
			last, forget = conn, context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

func newTransport() *http.Transport {
	return &http.Transport{MaxConnsPerHost: 1, MaxResponseHeaderBytes: maxAnswerHeaderBytes, DisableCompression: true}
}

// forwardHTTP hands plain requests to the host's proxy. No secret goes in.
func (n *Network) forwardHTTP(ctx context.Context, r route, guest, upstream net.Conn) error {
	dial := n.gateway.redialer(ctx, r, upstream)
	transport := newTransport()
	defer transport.CloseIdleConnections()
	// The connection has its TLS already, if the proxy wants any.
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.proxy.Host, User: r.proxy.User})
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return dial() }
	n.serveHTTP(ctx, r.target, guest, func(request *http.Request) (*http.Response, error) {
		// An opaque URL could name another host, and TRACE may echo the proxy's password.
		if request.URL.Opaque != "" || strings.EqualFold(request.Method, http.MethodTrace) {
			return nil, denial("it is not passed to the host's proxy")
		}
		request.Host = r.target.host()
		return transport.RoundTrip(request)
	})
	return nil
}
