package egress

import (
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
	"slices"
	"strings"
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

// intercept stands between the guest's TLS and that of a secret's host.
func (n *Network) intercept(ctx context.Context, r route, guest, upstream net.Conn) error {
	secure := tls.Server(guest, &tls.Config{
		NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return n.gateway.config.Certificate(r.target.host())
		},
	})
	if err := secure.HandshakeContext(ctx); err != nil {
		n.log.add(outcome("secret", r.target.String(), fmt.Errorf("TLS with the guest, whose program must trust harness's CA: %w", err)))
		return nil // the guest is to read the alert, not a reset
	}
	dial := n.gateway.redialer(ctx, r, upstream)
	transport := newTransport()
	defer transport.CloseIdleConnections()
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		conn, err := dial()
		if err != nil {
			return nil, err
		}
		return n.gateway.handshake(ctx, conn, r.target.host())
	}
	n.serveHTTP(ctx, r.target, "https", secure, func(request *http.Request) (*http.Response, error) {
		return n.roundTripWithSecrets(transport, r.target, request)
	})
	return nil
}

func (n *Network) roundTripWithSecrets(transport *http.Transport, t target, request *http.Request) (*http.Response, error) {
	// An opaque URL could name another host than the header that was checked.
	if request.URL.Opaque != "" {
		return nil, errors.New("its URL has no path")
	}
	secrets := n.secretsFor(t)
	request.Header = request.Header.Clone()
	// Only what can be read can be scrubbed. The transport asks for gzip itself,
	// and undoes it.
	request.Header.Del("Accept-Encoding")
	request.Header.Del("Sec-WebSocket-Extensions")
	if !strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
		request.Header.Del("Upgrade")
		request.Header.Del("Connection")
	}
	used := swap(request.Header, secrets)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if len(used) > 0 {
		n.log.add(Entry{Verdict: "allowed", Protocol: "secret", Target: t.String(), Detail: strings.Join(used, " ")})
	}
	return scrubResponse(response, newScrubber(secrets))
}

// swap puts values in place of placeholders, and returns the names it used.
func swap(header http.Header, secrets []Secret) (used []string) {
	replace := func(text string) string {
		for _, secret := range secrets {
			if strings.Contains(text, secret.Placeholder) {
				text = strings.ReplaceAll(text, secret.Placeholder, secret.Value())
				used = append(used, secret.Name)
			}
		}
		return text
	}
	// A header of nothing but placeholders must not grow without bound.
	budget := 64
	within := func(text string) bool {
		for _, secret := range secrets {
			budget -= strings.Count(text, secret.Placeholder)
		}
		return budget >= 0
	}
	for _, values := range header {
		for i, value := range values {
			scheme, encoded, _ := strings.Cut(value, " ")
			credentials, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
			if err != nil || !strings.EqualFold(scheme, "Basic") {
				if within(value) {
					values[i] = replace(value)
				}
			} else if within(string(credentials)) {
				values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(replace(string(credentials))))
			}
		}
	}
	slices.Sort(used)
	return slices.Compact(used)
}

// scrubResponse returns a copy, because the transport goes on to put trailers
// in the original. They are left out.
func scrubResponse(original *http.Response, s *scrubber) (*http.Response, error) {
	response := *original
	response.Header, response.Trailer = http.Header{}, nil
	for name, values := range original.Header {
		if s.inName(name) {
			continue
		}
		for _, value := range values {
			response.Header.Add(name, s.text(value))
		}
	}
	coding := strings.Join(response.Header.Values("Content-Encoding"), ",")
	switch socket, upgraded := original.Body.(io.ReadWriteCloser); {
	case upgraded:
		response.Body = &scrubbedSocket{ReadWriteCloser: socket, scrubber: s}
	case coding != "" && !strings.EqualFold(coding, "identity") && original.Body != http.NoBody:
		_ = original.Body.Close()
		return nil, fmt.Errorf("the response is encoded as %q, which cannot be checked for secrets", coding)
	default:
		response.Body = struct {
			io.Reader
			io.Closer
		}{s.reader(original.Body), original.Body}
	}
	return &response, nil
}
