package egress

import (
	"context"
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

// serveHTTP reads the guest's requests on one connection, and sends those that
// are for its target through transport.
func (n *Network) serveHTTP(ctx context.Context, t target, scheme string, guest net.Conn, transport roundTripper) {
	silent := log.New(io.Discard, "", 0)
	handler := func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodConnect || !t.answersTo(request.Host) {
			n.log.add(outcome("tcp", t.String(), denial("a request for another host")))
			http.Error(w, fmt.Sprintf("harness: this connection is to %s, and carries requests for no other host", t), http.StatusMisdirectedRequest)
			return
		}
		_ = http.NewResponseController(w).EnableFullDuplex()
		defer request.Body.Close()
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = scheme, t.String(), r.In.URL.RawQuery
			},
			// The proxy's own context would relay 1xx responses past transport.
			Transport: roundTripper(func(out *http.Request) (*http.Response, error) {
				return transport(out.WithContext(request.Context()))
			}),
			FlushInterval: -1,
			ErrorLog:      silent,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				reason := newScrubber(n.secretsFor(t)).text(err.Error())
				if request.Context().Err() == nil {
					n.log.add(Entry{Verdict: "failed", Protocol: "tcp", Target: t.String(), Detail: reason})
				}
				http.Error(w, fmt.Sprintf("harness: the request to %s failed: %s", t, reason), http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, request)
	}
	server := http.Server{
		Handler:        http.HandlerFunc(handler),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       silent,
	}
	_ = server.Serve(listenOn(guest))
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
	return &http.Transport{MaxConnsPerHost: 1, MaxResponseHeaderBytes: 4 * maxHeaderBytes}
}

// forwardHTTP hands plain requests to the host's proxy. No secret goes in.
func (n *Network) forwardHTTP(ctx context.Context, r route, guest, upstream net.Conn) error {
	dial := n.gateway.redialer(ctx, r, upstream)
	transport := newTransport()
	defer transport.CloseIdleConnections()
	transport.DisableCompression = true
	// The connection has its TLS already, if the proxy wants any.
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.proxy.Host, User: r.proxy.User})
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return dial() }
	n.serveHTTP(ctx, r.target, "http", guest, func(request *http.Request) (*http.Response, error) {
		// An opaque URL could name another host, and TRACE may echo the proxy's password.
		if request.URL.Opaque != "" || strings.EqualFold(request.Method, http.MethodTrace) {
			return nil, denial("it is not passed to the host's proxy")
		}
		request.Host = r.target.host()
		return transport.RoundTrip(request)
	})
	return nil
}
