package egress_test

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/secret"
)

const token = "tok/real+value-0123456789"

// A secretRig is a guest whose TOKEN is for api.test. That name, other.test and
// the host's port 8443 lead to one server.
type secretRig struct {
	*guest
	world       *world
	vault       *secret.Vault
	client      *http.Client
	placeholder string
	server      *httptest.Server
	trusted     *x509.CertPool
}

func newSecretRig(t *testing.T, handler http.HandlerFunc, adjust ...func(*world, *egress.Config)) *secretRig {
	r := &secretRig{world: newWorld(), vault: must(secret.Open(t.TempDir()))}
	check(r.vault.Set("box", "TOKEN", []string{"api.test", "host.internal"}, []byte(token)))
	r.placeholder = r.vault.List("box")[0].Placeholder

	// Another home's CA plays the public one.
	public := must(secret.Open(t.TempDir()))
	secure, plain := httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	r.server, secure.EnableHTTP2 = secure, true
	secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1", "other"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return public.Certificate(hello.ServerName)
	}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	t.Cleanup(plain.Close)
	r.world.name("api.test", "203.0.113.1")
	r.world.name("other.test", "203.0.113.1")
	for _, address := range []string{"203.0.113.1:443", "127.0.0.1:8443", "api.test:443"} {
		r.world.place(address, secure.Listener.Addr())
	}
	r.world.place("203.0.113.1:80", plain.Listener.Addr())

	config := r.world.config()
	config.Roots = x509.NewCertPool()
	config.Roots.AppendCertsFromPEM(public.CA())
	config.Certificate = r.vault.Certificate
	trusted := config.Roots.Clone()
	trusted.AppendCertsFromPEM(r.vault.CA())
	for _, change := range adjust {
		change(r.world, &config)
	}
	r.guest = newGuest(t, open(t, config).Network(policy("public,host.internal:8443"), func() []egress.Secret { return r.vault.Secrets("box") }))
	r.trusted = trusted
	r.client = &http.Client{Transport: &http.Transport{DialContext: r.dial, TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	t.Cleanup(func() {
		if strings.Contains(r.logText(), token) {
			t.Errorf("the value is in the log:\n%s", r.logText())
		}
	})
	return r
}

// inBothVersions runs a test with a client of HTTP/1.1, and with one of HTTP/2.
func inBothVersions(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *secretRig)) {
	for major, name := range map[int]string{1: "HTTP1", 2: "HTTP2"} {
		t.Run(name, func(t *testing.T) {
			r := newSecretRig(t, func(w http.ResponseWriter, request *http.Request) {
				if request.TLS != nil && request.ProtoMajor != major && request.Header.Get("X-Any-Version") == "" {
					t.Errorf("the host got %s", request.Proto)
				}
				handler(w, request)
			})
			transport := r.client.Transport.(*http.Transport)
			transport.ForceAttemptHTTP2, transport.DisableCompression = major == 2, true
			test(t, r)
		})
	}
}

// whereIsTheToken names the parts of a request that hold the real value.
func whereIsTheToken(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	body := string(must(io.ReadAll(r.Body)))
	for _, part := range [][2]string{{"header", r.Header.Get("X-Key")}, {"basic", password}, {"url", r.RequestURI}, {"body", body}} {
		if strings.Contains(part[1], token) {
			fmt.Fprint(w, part[0], " ")
		}
	}
}

func (r *secretRig) everywhere(origin string) *http.Request {
	request := must(http.NewRequest(http.MethodPost, origin+"/"+r.placeholder+"?"+r.placeholder, strings.NewReader(r.placeholder)))
	request.Header.Set("X-Key", "Bearer "+r.placeholder)
	request.SetBasicAuth("git", r.placeholder)
	return request
}

func (r *secretRig) wantSwapped(origin, want string) {
	r.t.Helper()
	if status, _, body := fetch(r.client, r.everywhere(origin)); status != http.StatusOK || body != want {
		r.t.Errorf("toward %s: %d %q, want %q", origin, status, body, want)
	}
}

func TestOnlyHeadersTowardTheSecretsHostsAreSwapped(t *testing.T) {
	inBothVersions(t, whereIsTheToken, testSwapping)
}

func testSwapping(t *testing.T, r *secretRig) {
	r.wantSwapped("https://api.test", "header basic ")
	r.wantSwapped("https://api.test", "header basic ")
	if dialled, _ := r.world.seen(); len(dialled) != 1 {
		t.Errorf("two requests dialled %v", dialled)
	}
	r.wantSwapped("https://host.internal:8443", "header basic ")
	r.wantSwapped("https://10.0.2.2:8443", "header basic ")
	r.wantSwapped("https://other.test", "")
	r.wantSwapped("http://api.test", "")
	for _, host := range []string{"other.test", "api.test:444", "api.test.other.test"} {
		fronted := r.everywhere("https://api.test")
		fronted.Host = host
		if status, _, _ := fetch(r.client, fronted); status != http.StatusMisdirectedRequest {
			t.Errorf("Host %s got %d", host, status)
		}
	}
	r.wantLog("allowed secret api.test:443 x2: TOKEN")

	check(r.vault.Remove("box", "TOKEN"))
	r.wantSwapped("https://api.test", "")
}

func TestSecretsBehindTheHostsProxy(t *testing.T) {
	r := newSecretRig(t, whereIsTheToken, func(w *world, config *egress.Config) {
		proxied := newWorld().behindProxy(t, w)
		config.Dial, config.Resolver, config.Proxy = proxied.Dial, proxied.Resolver, proxied.Proxy
	})
	r.wantSwapped("https://api.test", "header basic ")
	if _, _, body := fetch(r.client, get("http://api.test/", "Authorization", r.placeholder)); !strings.HasSuffix(body, r.placeholder) {
		t.Errorf("plain HTTP gave %q", body)
	}
}

func TestAnUnverifiedHostGetsNothing(t *testing.T) {
	r := newSecretRig(t, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") },
		func(_ *world, config *egress.Config) { config.Roots = x509.NewCertPool() })
	if status, _, body := fetch(r.client, r.everywhere("https://api.test")); status != http.StatusBadGateway || !strings.Contains(body, "certificate") {
		t.Errorf("got %d %q", status, body)
	}
}

func TestOtherProtocolsPassToASecretsHost(t *testing.T) {
	r := newSecretRig(t, nil)
	r.world.serve(t, "203.0.113.1:25", func(conn *net.TCPConn) {
		fmt.Fprint(conn, "hi")
		echo(conn)
	})
	conn, greeting := r.connect("tcp", "api.test:25"), make([]byte, 2)
	if must(io.ReadFull(conn, greeting)); string(greeting) != "hi" {
		t.Errorf("the greeting was %q", greeting)
	}
	r.wantEcho(conn)
}

func TestEchoesAreScrubbed(t *testing.T) {
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		heard := r.Header.Get("X-Key")
		w.Header().Set("X-Heard", heard)
		switch r.URL.Path {
		case "/plain":
			fmt.Fprint(w, heard)
		case "/basic":
			fmt.Fprint(w, r.Header.Get("Authorization"))
		case "/pieces":
			for _, letter := range heard {
				fmt.Fprint(w, string(letter))
				w.(http.Flusher).Flush()
			}
		case "/gzip", "/br", "/compress":
			w.Header().Set("Content-Encoding", r.URL.Path[1:])
			zipped := gzip.NewWriter(w)
			fmt.Fprint(zipped, heard)
			check(zipped.Close())
		case "/extras":
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Late")
			fmt.Fprint(w, heard)
			w.Header().Set("X-Late", heard)
		case "/broken":
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(conn, heard, "\r\n\r\n")
			_ = conn.Close()
		}
	}, testEchoes)
}

func testEchoes(t *testing.T, r *secretRig) {
	stars := strings.Repeat("*", len(token))
	for _, path := range []string{"/plain", "/pieces", "/gzip", "/extras"} {
		early := ""
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			early = header.Get("X-Heard")
			return nil
		}})
		response, err := r.client.Do(get("https://api.test"+path, "X-Key", r.placeholder, "Accept-Encoding", "br, gzip").WithContext(ctx))
		check(err)
		var content io.Reader = response.Body
		if path == "/gzip" {
			content = must(gzip.NewReader(content))
		}
		body := string(must(io.ReadAll(content)))
		check(response.Body.Close())
		if body != stars || response.Header.Get("X-Heard") != stars || path == "/extras" && early+response.Trailer.Get("X-Late") != stars+stars {
			t.Errorf("%s gave %q, %q, %v, %v", path, early, body, response.Header, response.Trailer)
		}
	}
	for _, path := range []string{"/br", "/compress", "/broken"} {
		if status, _, body := fetch(r.client, get("https://api.test"+path, "X-Key", r.placeholder)); status != http.StatusBadGateway || strings.Contains(body, token) {
			t.Errorf("%s gave %d %q", path, status, body)
		}
	}
	basic := get("https://api.test/basic")
	basic.SetBasicAuth("git", r.placeholder)
	encoded := base64.StdEncoding.EncodeToString([]byte("git:" + token))
	if _, _, body := fetch(r.client, basic); !strings.Contains(body, stars) || strings.Contains(body, encoded[8:16]) {
		t.Errorf("Basic credentials came back as %q", body)
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		check(http.NewResponseController(w).EnableFullDuplex())
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprint(w, lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"X-Late", r.Trailer.Get("X-Late"))
	}, func(t *testing.T, r *secretRig) {
		body, send := io.Pipe()
		go fmt.Fprintln(send, "one")
		request := must(http.NewRequest(http.MethodPost, "https://api.test/", body))
		request.Trailer = http.Header{"X-Late": {"last"}}
		response, err := r.client.Do(request)
		check(err)
		defer response.Body.Close()
		got := make([]byte, 6)
		must(io.ReadFull(response.Body, got[:3]))
		must(fmt.Fprintln(send, "six"))
		must(io.ReadFull(response.Body, got[3:]))
		check(send.Close())
		if all := string(got) + string(must(io.ReadAll(response.Body))) + response.Trailer.Get("X-Late"); all != "onesixlast" {
			t.Errorf("got %q", all)
		}
	})
}

func TestWebSockets(t *testing.T) {
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) {
		socket := must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		defer socket.CloseNow() //nolint:errcheck // the test is over
		socket.SetReadLimit(-1)
		for kind, message, err := socket.Read(t.Context()); err == nil; kind, message, err = socket.Read(t.Context()) {
			_ = socket.Write(t.Context(), kind, append(message, r.Header.Get("X-Key")...))
		}
	})
	socket, _, err := websocket.Dial(t.Context(), "wss://api.test/", &websocket.DialOptions{ //nolint:bodyclose // the socket owns it
		HTTPClient: r.client, HTTPHeader: http.Header{"X-Key": {r.placeholder}}, CompressionMode: websocket.CompressionContextTakeover,
	})
	check(err)
	defer socket.CloseNow() //nolint:errcheck // the test is over
	socket.SetReadLimit(-1)
	for _, size := range []int{0, 1000, 100_000} {
		sent := strings.Repeat("x", size)
		check(socket.Write(t.Context(), websocket.MessageText, []byte(sent)))
		if _, message, err := socket.Read(t.Context()); err != nil || string(message) != sent+strings.Repeat("*", len(token)) {
			t.Fatalf("%d bytes came back as %d, %v", size, len(message), err)
		}
	}
}
