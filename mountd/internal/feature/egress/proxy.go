package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

const httpPort = 80

func (g *Gateway) proxyFor(t target) (*url.URL, error) {
	if t.addr.IsLoopback() {
		return nil, nil
	}
	scheme := "https"
	if t.port == httpPort {
		scheme = "http"
	}
	proxy, err := g.config.Proxy(&url.URL{Scheme: scheme, Host: t.String()})
	if err == nil && proxy != nil && proxy.Scheme != "http" && proxy.Scheme != "https" {
		return nil, fmt.Errorf("the host's proxy speaks %s; only http and https proxies work", proxy.Scheme)
	}
	return proxy, err
}

// forwarded reports whether requests are handed to the proxy one by one. Most
// proxies refuse a tunnel to port 80.
func (r route) forwarded() bool { return r.proxy != nil && r.target.port == httpPort }

func (g *Gateway) dialProxy(ctx context.Context, r route) (net.Conn, error) {
	port := "80"
	if r.proxy.Scheme == "https" {
		port = "443"
	}
	raw, err := g.config.Dial(ctx, "tcp", net.JoinHostPort(r.proxy.Hostname(), cmp.Or(r.proxy.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if r.proxy.Scheme == "https" {
		conn, err = g.handshake(ctx, raw, r.proxy.Hostname(), []string{alpnHTTP1})
	}
	if err == nil && !r.forwarded() {
		conn, err = tunnel(conn, r)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

// handshake verifies that conn leads to host, and closes it if not.
func (g *Gateway) handshake(ctx context.Context, conn net.Conn, host string, protocols []string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secure := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: g.config.Roots, NextProtos: protocols})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

func tunnel(conn net.Conn, r route) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target.String()}, Host: r.target.String(), Header: http.Header{}}
	if user := r.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, errors.New("it answered " + response.Status)
	}
	early, _ := reader.Peek(reader.Buffered())
	return &replayConn{Conn: conn, unread: early}, nil
}
