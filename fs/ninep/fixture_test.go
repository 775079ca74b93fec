package ninep

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/local"
)

// patience is how long a test waits for what must happen.
const patience = 30 * time.Second

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantKind(t tester, what string, err error, kind syscall.Errno) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("%s: got %v, want %v", what, err, kind)
	}
}

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// serve returns a connection to a new server, and what Serve will return.
func serve(t tester, root fs.Dir, opts ServeOptions) (net.Conn, <-chan error) {
	near, far := net.Pipe()
	result, ended := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(ended)
		result <- Serve(far, root, opts)
	}()
	t.Cleanup(func() {
		_ = near.Close()
		<-ended
	})
	return near, result
}

func connect(t tester, conn net.Conn) *Client {
	t.Helper()
	c, err := NewClient(t.Context(), conn)
	check(t, err)
	c.cache.life = time.Hour // no test may pass or fail by how fast it runs
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func fixed(c *Client) Source {
	return func(context.Context) (*Client, func(), error) { return c, func() {}, nil }
}

func openLocal(t tester, dir string) *local.Root {
	t.Helper()
	root, err := local.Open(dir)
	check(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func clientOf(t tester, root fs.Dir) *Client {
	conn, _ := serve(t, root, ServeOptions{})
	return connect(t, conn)
}

// remote returns dir as seen through a client and a server.
func remote(t tester, dir string) Tree { return Root(fixed(clientOf(t, openLocal(t, dir)))) }

// at returns the node at a relative path, without asking whether it exists.
func (t Tree) at(path string) Tree {
	if path != "" && path != "." {
		t.path += "/" + path
	}
	return t
}

func mustOpen(t tester, file Tree, flags int) *handle {
	t.Helper()
	opened, err := file.Open(t.Context(), flags)
	check(t, err)
	return opened.(*handle)
}

// A countingConn counts the messages that a client sends.
type countingConn struct {
	net.Conn
	sent atomic.Int64
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.sent.Add(1)
	return c.Conn.Write(p)
}
