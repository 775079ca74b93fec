package guest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"harness/guest"
)

// serveHTTP answers the guest's calls with handler.
func (b *box) serveHTTP(handler http.HandlerFunc) {
	b.HandleCalls(func(conn net.Conn) {
		only := make(oneConn, 1)
		only <- conn
		server := http.Server{Handler: handler, ReadHeaderTimeout: patience, ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(only)
			}
		}}
		_ = server.Serve(only) // it always fails in the end
	})
}

type oneConn chan net.Conn

func (l oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (oneConn) Close() error   { return nil }
func (oneConn) Addr() net.Addr { return &net.TCPAddr{} }

// post is a script that leaves the whole answer in /run/NAME. Its input stays
// open, since net/http takes a half-close for giving up.
func post(name string) string {
	return fmt.Sprintf(`nc 127.0.0.1 909 -e sh -c 'printf "POST /%[1]s HTTP/1.0\r\n\r\n"; cat > /run/%[1]s.part; mv /run/%[1]s.part /run/%[1]s'`, name)
}

func (b *box) answerTo(t *testing.T, name string, parts ...string) {
	t.Helper()
	b.await(t, "[ -e /run/"+name+" ]")
	got := b.sh(t, "cat /run/"+name+"; rm /run/"+name)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("the answer to %s lacks %s:\n%s", name, part, got)
		}
	}
}

func testCalls(t *testing.T, b *box) {
	b.sh(t, post("nobody"))
	b.answerTo(t, "nobody", " 503 ", `"code":"EAGAIN"`)

	arrived, proceed := make(chan context.Context), make(chan struct{})
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/big" {
			_, _ = w.Write(make([]byte, 3<<20))
			return
		}
		arrived <- r.Context()
		<-proceed
		_, _ = io.WriteString(w, "real")
	}
	begin := func(name string) context.Context {
		b.run(t, guest.Command{Script: []byte(post(name) + " &")})
		return context.WithoutCancel(<-arrived)
	}
	b.serveHTTP(handler)
	equal(t, b.sh(t, "wget -qO- $HARNESS_URL/big | wc -c"), "3145728")

	// In the original, the call goes on.
	check(t, b.Freeze(begin("cause")))
	b.Suspend()
	check(t, b.Continue(within(t), b.vm.Dial))
	check(t, b.Thaw(within(t)))
	proceed <- struct{}{}
	b.answerTo(t, "cause", " 200 ", "real")

	// A copy tells the cause from a bystander, and from the cause of an earlier freeze.
	begin("bystander")
	check(t, b.Freeze(begin("earlier")))
	check(t, b.Thaw(within(t)))
	check(t, b.Freeze(begin("cause")))
	b.connect(t)
	b.connect(t)
	b.wake(t, "copy")
	close(proceed)
	b.answerTo(t, "cause", " 200 ", `{"restored":true,"sandbox":"copy"}`)
	b.answerTo(t, "bystander", " 503 ", `"code":"ECONNRESET"`)
	b.answerTo(t, "earlier", " 503 ", `"code":"ECONNRESET"`)

	// Slots come back.
	b.serveHTTP(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "x") })
	equal(t, b.sh(t, "wget -qO- $(yes $HARNESS_URL/ | head -n 60)"), strings.Repeat("x", 60))
}
