package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The names of protocols in TLS's negotiation, ALPN.
const (
	alpnHTTP1 = "http/1.1"
	alpnHTTP2 = "h2"
)

// A Secret is a value that takes its placeholder's place on the way to its
// hosts.
type Secret struct {
	Name        string
	Placeholder string
	Hosts       []Rule
	// Value is a function so that printing or encoding a Secret cannot show it.
	Value func() string
}

// GoesTo reports whether a guest that asks for an https URL would have the value sent there.
func (s Secret) GoesTo(u *url.URL) bool {
	host, problem := parseRule(strings.ToLower(u.Host))
	return problem == "" && s.matches(target{name: host.name, addr: host.prefix.Addr(), port: cmp.Or(host.low, 443)})
}

func (s Secret) matches(t target) bool {
	return slices.ContainsFunc(s.Hosts, func(r Rule) bool { return r.matches(t) })
}

// secretsFor goes by what the guest asked for. That a name resolves to the
// address of a secret's host does not make it that host.
func (n *Network) secretsFor(t target) (secrets []Secret) {
	asked := target{name: t.name, port: t.port}
	if t.name == "" || t.name == HostName {
		asked = target{addr: t.addr, port: t.port}
	}
	for _, secret := range n.secrets() {
		if secret.matches(asked) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// intercept stands between the guest's TLS and that of a secret's host. The
// host chooses among the protocols that the guest offers.
func (n *Network) intercept(ctx context.Context, r route, guest, upstream net.Conn) error {
	offered, guest := peekProtocols(guest)
	known := slices.DeleteFunc(slices.Clone(offered), func(name string) bool {
		return name != alpnHTTP2 && name != alpnHTTP1 && name != "http/1.0"
	})
	if len(offered) > 0 && len(known) == 0 {
		return splice(guest, upstream) // it has no headers to put a value in
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return n.gateway.config.Certificate(r.target.host())
	}}
	host, failure := n.gateway.handshake(ctx, upstream, r.target.host(), known)
	if failure != nil {
		config.NextProtos = known
	} else if chosen := host.ConnectionState().NegotiatedProtocol; chosen != "" {
		config.NextProtos = []string{chosen}
	}
	secure := tls.Server(guest, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		n.log.add(outcome("secret", r.target.String(), fmt.Errorf("TLS with the guest, whose program must trust harness's CA: %w", err)))
		return nil // the guest is to read the alert, not a reset
	}
	switch {
	case failure != nil:
		serveConn(ctx, secure, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			http.Error(w, n.explain(ctx, r.target, failure), http.StatusBadGateway)
		})
	case secure.ConnectionState().NegotiatedProtocol == alpnHTTP2:
		n.relayHTTP2(ctx, r, secure, host)
	default:
		return n.relayHTTP1(ctx, r, secure, host)
	}
	return nil
}

// peekProtocols returns those that a TLS client offers, and a connection on
// which its hello is still to be read.
func peekProtocols(conn net.Conn) (offered []string, unread net.Conn) {
	peeked := &peekedConn{Conn: conn}
	_ = tls.Server(peeked, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offered = hello.SupportedProtos
		return nil, errors.ErrUnsupported
	}}).Handshake() // it is meant to fail
	return offered, &replayConn{Conn: conn, unread: peeked.read.Bytes()}
}

// A peekedConn keeps what is read from it, and sends nothing.
type peekedConn struct {
	net.Conn
	read bytes.Buffer
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if c.read.Len() > 2*maxHeaderBytes {
		return 0, io.ErrShortBuffer
	}
	return io.TeeReader(c.Conn, &c.read).Read(p)
}

func (*peekedConn) Write(p []byte) (int, error) { return len(p), nil }

// dialHost makes one more verified connection along a route.
func (g *Gateway) dialHost(ctx context.Context, r route, protocols ...string) (net.Conn, error) {
	conn, err := g.dial(ctx, "tcp", r, dialTimeout)
	if err != nil {
		return nil, err
	}
	secure, err := g.handshake(ctx, conn, r.target.host(), protocols)
	if err != nil {
		return nil, err
	}
	return secure, nil
}
