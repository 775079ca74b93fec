// Package client talks to a harness daemon. It has a method for each operation,
// and package wire has their requests and results. A sandbox is given by its name or ID.
//
// An error has the daemon's sentence, and its errno for errors.Is. Whatever comes
// from a guest is untrusted: the client never lets it choose a host path, and leaves
// escaping to whoever prints.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"harness/fs"
	"harness/mountd/wire"
)

// A Client is a way to one daemon.
type Client struct {
	http  *http.Client
	base  string
	token string
	home  string // empty for a remote daemon
}

// Local returns a client of the daemon that serves a home.
func Local(home string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := wire.DialUnix(ctx, wire.SocketPath(home))
		if err != nil {
			return nil, noDaemonError{home}
		}
		return conn, nil
	}
	return &Client{http: &http.Client{Transport: &http.Transport{DialContext: dial}}, base: "http://harness", home: home}
}

// Remote returns a client of the daemon at an http or https URL. If caFile is
// not empty, its PEM certificates are trusted in place of the system's.
func Remote(address, token, caFile string) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, fs.Errorf(syscall.EINVAL, "the daemon's URL must look like https://HOST:PORT or http://HOST:PORT")
	}
	const patience = 30 * time.Second
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: patience,
		DialContext: (&net.Dialer{Timeout: patience}).DialContext}
	if caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fs.Errorf(syscall.EINVAL, "%s holds no PEM certificate", caFile)
		}
	}
	// A redirect would turn a POST into a GET, and might carry the token off TLS.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{http: &http.Client{Transport: transport, CheckRedirect: stay},
		base: strings.TrimRight(address, "/"), token: strings.TrimSpace(token)}, nil
}

type noDaemonError struct{ home string }

func (e noDaemonError) Error() string {
	return "no daemon serves " + e.home + "; start one with harness mount"
}

func (noDaemonError) Unwrap() error { return syscall.ECONNREFUSED }

// segment escapes dots too, or ".." would name another route.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

func sandboxPath(sandbox, rest string) string { return "/sandboxes/" + segment(sandbox) + rest }

func (c *Client) header() http.Header {
	if c.token == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + c.token}}
}

func (c *Client) send(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	header := http.Header{}
	if body != nil {
		header.Set("Content-Type", contentType)
	}
	return c.sendWith(ctx, method, path, header, body)
}

// sendWith returns only a response that says yes.
func (c *Client) sendWith(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header()
	maps.Copy(request.Header, header)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

// ask sends a body as JSON, unless it is nil, and reads the answer as JSON.
func ask[Answer any](ctx context.Context, c *Client, method, path string, body any) (answer Answer, err error) {
	var content io.Reader
	if body != nil {
		text, err := json.Marshal(body)
		if err != nil {
			return answer, err
		}
		content = bytes.NewReader(text)
	}
	response, err := c.send(ctx, method, path, "application/json", content)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, fs.Errorf(syscall.EPROTO, "%s did not answer as a harness daemon does: %w", c.base, err)
	}
	return answer, nil
}

// tell is ask for a call whose answer does not matter.
func (c *Client) tell(ctx context.Context, method, path string, body any) error {
	_, err := ask[struct{}](ctx, c, method, path, body)
	return err
}

func (c *Client) read(ctx context.Context, path string, w io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(w, response.Body)
	return err
}

func (c *Client) readText(ctx context.Context, path string) (string, error) {
	response, err := c.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return string(text), err
}

// dialConn opens a WebSocket whose binary messages carry a stream of bytes, until ctx ends.
func (c *Client) dialConn(ctx context.Context, path string) (net.Conn, error) {
	socket, err := c.dialSocket(ctx, path)
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, socket, websocket.MessageBinary), nil
}

func (c *Client) dialSocket(ctx context.Context, path string) (*websocket.Conn, error) {
	socket, response, err := websocket.Dial(ctx, c.base+path, &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header()})
	if err == nil {
		socket.SetReadLimit(wire.MaxMessage)
		return socket, nil
	}
	if response != nil {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return nil, c.unreachable(err)
}

func (c *Client) unreachable(err error) error {
	if noDaemon, ok := errors.AsType[noDaemonError](err); ok {
		return noDaemon
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fs.Errorf(syscall.EACCES, "%s has a certificate from an unknown authority; trust that with --ca-file or HARNESS_CA_FILE", c.base)
	}
	if c.home != "" {
		return fs.Errorf(fs.Errno(err), "the daemon of %s did not answer: %w", c.home, err)
	}
	return fs.Errorf(fs.Errno(err), "the daemon at %s did not answer: %w", c.base, err)
}

func (c *Client) refusal(response *http.Response) error {
	var body wire.Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&body) != nil || body.Sentence == "" {
		return fs.Errorf(syscall.EIO, "the server answered %s; check the URL, and whether it needs https", response.Status)
	}
	if response.StatusCode == http.StatusUnauthorized {
		body.Sentence += " (the token comes from --token, HARNESS_TOKEN or config.toml, in that order)"
	}
	if isFromOlderDaemon(response, body.Sentence) {
		remedy := "run harness shutdown, and try again"
		if c.home == "" {
			remedy = "upgrade and restart the daemon at " + c.base
		}
		body.Sentence = "the daemon seems older than this program; " + remedy + " (it said: " + body.Sentence + ")"
	}
	return body.Err()
}

// isFromOlderDaemon goes by the fact that this client asks only for the routes and
// fields of its own release. But no release routes a path that has an empty part.
func isFromOlderDaemon(response *http.Response, sentence string) bool {
	asked := response.Request.URL.EscapedPath()
	unrouted := response.StatusCode == http.StatusMethodNotAllowed || strings.HasPrefix(sentence, "there is no route ")
	return unrouted && path.Clean(asked) == asked || strings.HasPrefix(sentence, "unknown field ")
}
