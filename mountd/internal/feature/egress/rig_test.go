package egress_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/feature/egress"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A world stands in for all that is outside the host. Its addresses are only
// labels for the test's own servers on loopback: nothing else is ever dialled.
type world struct {
	mu      sync.Mutex
	names   map[string][]netip.Addr
	servers map[string]string
	dialled []string
	asked   []string
}

const ownAddress = "203.0.113.200"

func newWorld() *world { return &world{names: map[string][]netip.Addr{}, servers: map[string]string{}} }

func (w *world) name(name string, addresses ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[name] = nil
	for _, address := range addresses {
		w.names[name] = append(w.names[name], netip.MustParseAddr(address))
	}
}

func (w *world) place(address string, server net.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[address] = server.String()
}

func (w *world) seen() (dialled, asked []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.dialled), slices.Clone(w.asked)
}

func (w *world) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name = strings.TrimSuffix(name, ".")
	w.asked = append(w.asked, name)
	if len(w.names[name]) == 0 {
		return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return w.names[name], nil
}

func (w *world) LookupTXT(context.Context, string) ([]string, error) {
	return []string{strings.Repeat("t", 700)}, nil
}

func (w *world) LookupMX(context.Context, string) ([]*net.MX, error) {
	return []*net.MX{{Host: "mail.example.test.", Pref: 5}}, nil
}

func (w *world) LookupSRV(context.Context, string, string, string) (string, []*net.SRV, error) {
	return "", []*net.SRV{{Target: "db.example.test.", Port: 27017}}, nil
}

func (w *world) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, address)
	server, ok := w.servers[address]
	w.mu.Unlock()
	if !ok {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}

func (w *world) config() egress.Config {
	return egress.Config{
		Dial: w.dial, Resolver: w,
		Proxy:    func(*url.URL) (*url.URL, error) { return nil, nil },
		OwnAddrs: func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(ownAddress)}, nil },
	}
}

// serve runs talk for each connection to address.
func (w *world) serve(t testing.TB, address string, talk func(*net.TCPConn)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	w.place(address, listener.Addr())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				talk(conn.(*net.TCPConn))
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

func (w *world) serveUDPEcho(t testing.TB, address string) {
	conn := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = conn.Close() })
	w.place(address, conn.LocalAddr())
	go func() {
		space := make([]byte, 1<<16)
		for size, from, err := conn.ReadFrom(space); err == nil; size, from, err = conn.ReadFrom(space) {
			_, _ = conn.WriteTo(space[:size], from)
		}
	}()
}

func open(t testing.TB, config egress.Config) *egress.Gateway {
	gateway := must(egress.Open(config))
	t.Cleanup(func() { check(gateway.Close()) })
	return gateway
}

func policy(text string) egress.Policy { return must(egress.ParsePolicy(text)) }

func (w *world) guest(t testing.TB, rules string) *guest {
	return newGuest(t, open(t, w.config()).Network(policy(rules), nil))
}

func (g *guest) wantEcho(conn net.Conn) {
	g.t.Helper()
	must(conn.Write([]byte("ping")))
	reply := make([]byte, 4)
	if _, err := io.ReadFull(conn, reply); err != nil || string(reply) != "ping" {
		g.t.Fatalf("the echo was %q, %v\n%s", reply, err, g.logText())
	}
}

func (g *guest) wantRefused(address string) {
	g.t.Helper()
	if _, err := g.dial(g.t.Context(), "tcp", address); err == nil || !strings.Contains(err.Error(), "refused") {
		g.t.Errorf("connecting to %s: %v, want a refusal", address, err)
	}
}

func (g *guest) logText() (text string) {
	for _, entry := range g.network.Log() {
		text += entry.String() + "\n"
	}
	return text
}

func (g *guest) wantLog(parts ...string) {
	g.t.Helper()
	for _, part := range parts {
		if !strings.Contains(g.logText(), part) {
			g.t.Errorf("no %q in the log:\n%s", part, g.logText())
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that " + what)
		}
	}
}

// fetch returns a whole response, whose body is closed.
func fetch(client *http.Client, request *http.Request) (status int, header http.Header, body string) {
	response, err := client.Do(request)
	check(err)
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func get(address string, header ...string) *http.Request {
	request := must(http.NewRequest(http.MethodGet, address, nil))
	for pair := range slices.Chunk(header, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	return request
}
