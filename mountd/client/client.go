// Package client talks to a harness daemon. Its errors have the kind and the
// sentence that the daemon gave.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/coder/websocket"

	"harness/fs"
	"harness/mountd/internal/wire"
)

// A Client is a way to one daemon.
type Client struct {
	http *http.Client
	base string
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
	return &Client{http: &http.Client{Transport: &http.Transport{DialContext: dial}}, base: "http://harness"}
}

type noDaemonError struct{ home string }

func (e noDaemonError) Error() string {
	return "no daemon serves " + e.home + "; start one with harness mount"
}

func (noDaemonError) Unwrap() error { return syscall.ECONNREFUSED }

func sandboxPath(sandbox, rest string) string { return "/sandboxes/" + url.PathEscape(sandbox) + rest }

func (c *Client) dialSocket(ctx context.Context, path string) (*websocket.Conn, error) {
	socket, response, err := websocket.Dial(ctx, c.base+path, &websocket.DialOptions{HTTPClient: c.http})
	if err == nil {
		socket.SetReadLimit(wire.MaxMessage)
		return socket, nil
	}
	if response != nil {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	if noDaemon, ok := errors.AsType[noDaemonError](err); ok {
		return nil, noDaemon
	}
	return nil, err
}

func refusal(response *http.Response) error {
	var body wire.Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&body) != nil || body.Sentence == "" {
		return fs.Errorf(syscall.EIO, "the daemon answered %s", response.Status)
	}
	return body.Err()
}
