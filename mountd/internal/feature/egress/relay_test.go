package egress_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

func starred(text string) string {
	return strings.ReplaceAll(text, token, strings.Repeat("*", len(token)))
}

func zipped(text string) string {
	var packed bytes.Buffer
	encoder := must(gzip.NewWriterLevel(&packed, gzip.BestSpeed))
	fmt.Fprint(encoder, text)
	check(encoder.Close())
	return packed.String()
}

func serveText(w http.ResponseWriter, r *http.Request, text string) {
	w.Header().Set("Etag", `"one"`)
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Content-Length", fmt.Sprint(len(text)))
	w.Header()["Date"] = nil
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
}

func (r *secretRig) secure(protocols ...string) *tls.Conn {
	conn := tls.Client(r.connect("tcp", "api.test:443"), &tls.Config{ServerName: "api.test", RootCAs: r.trusted, NextProtos: protocols})
	check(conn.Handshake())
	return conn
}

// speak puts a host at api.test that has no HTTP/2, and lets talk be its HTTP.
func (r *secretRig) speak(t *testing.T, talk func(net.Conn)) {
	r.world.serve(t, "203.0.113.1:443", func(conn *net.TCPConn) {
		talk(tls.Server(conn, &tls.Config{GetCertificate: r.server.TLS.GetCertificate, NextProtos: []string{"http/1.1"}}))
	})
}

func TestTheHostChoosesTheProtocol(t *testing.T) {
	r := newSecretRig(t, nil)
	for offer, want := range map[string]string{"": "", "http/1.1": "http/1.1", "http/1.1 h2": "h2", "grpc-exp h2": "h2", "other": "other"} {
		state := r.secure(strings.Fields(offer)...).ConnectionState()
		intercepted := bytes.Contains(r.vault.CA(), []byte(base64.StdEncoding.EncodeToString(state.VerifiedChains[0][1].Raw)[:64]))
		if state.NegotiatedProtocol != want || intercepted == (want == "other") {
			t.Errorf("%q gave %q; intercepted: %t", offer, state.NegotiatedProtocol, intercepted)
		}
	}
	r.speak(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	if got := r.secure("h2", "http/1.1").ConnectionState().NegotiatedProtocol; got != "http/1.1" {
		t.Errorf("with a host of HTTP/1.1: %q", got)
	}
}

func TestHTTP1PassesByteForByte(t *testing.T) {
	r := newSecretRig(t, nil)
	// The guest and the host take turns, and each waits for all of the other's.
	turns := []string{
		"PUT /a|b//%7e?q={} HTTP/1.1\r\nx-lower: 1\r\nHOST: api.test\r\nSOAPAction: " + token + "\r\nx-lower: 2\r\nExpect: 100-continue\r\ncontent-length: 2\r\n\r\n",
		"HTTP/1.1 100 Go on\r\n\r\n",
		"hi",
		"HTTP/1.1 200 Fine\r\nz-last: 1\r\nETag: W/\"a\"\r\nConnection: Keep-Alive\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n0\r\nx-Sum: 7\r\n\r\n",
		"HEAD / HTTP/1.1\r\nHost: api.test:443\r\nAccept-Encoding: br;q=1.0,zstd\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 99\r\n\r\n",
		"GET / HTTP/1.0\r\nHost: api.test\r\n\r\n",
		"HTTP/1.0 200 OK\r\n\r\n{\"event\":\"ready\"}",
	}
	play := func(conn net.Conn, side int, change func(string) string) {
		_ = conn.SetDeadline(time.Now().Add(patience))
		for i, turn := range turns {
			got := make([]byte, len(turn))
			if i%2 == side {
				fmt.Fprint(conn, change(turn))
			} else if _, err := io.ReadFull(conn, got); err != nil || string(got) != turn {
				t.Errorf("%q came as %q, %v", turn, got, err)
			}
		}
	}
	heard := make(chan struct{})
	r.speak(t, func(conn net.Conn) {
		play(conn, 1, strings.Clone)
		<-heard
	})
	conn := r.secure()
	play(conn, 0, strings.NewReplacer(token, r.placeholder).Replace)
	close(heard)
	if rest, err := io.ReadAll(conn); err != nil || len(rest) > 0 {
		t.Errorf("it ended with %q, %v", rest, err)
	}
}

func TestNoRequestNamesAnotherHostToTheHost(t *testing.T) {
	r := newSecretRig(t, nil)
	heard := make(chan string)
	r.speak(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		heard <- string(all)
	})
	for request, reaches := range map[string]bool{
		"GET / HTTP/1.1\r\nHost: other.test\r\n":                                                   false,
		"GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n":                                 false,
		"GET / HTTP/1.1\r\nHost: api.test\r\nHost : other.test\r\n":                                false,
		"GET / HTTP/1.1\r\nHost: api.test\r\nA: b\rHost: other.test\r\n":                           false,
		"GET https://other.test/ HTTP/1.1\r\nHost: api.test\r\n":                                   false,
		"GET https:other.test HTTP/1.1\r\nHost: api.test\r\n":                                      false,
		"CONNECT other.test:443 HTTP/1.1\r\nHost: api.test\r\n":                                    false,
		"GET https://api.test/ HTTP/1.1\r\nHost: other.test\r\n":                                   true,
		"GET / HTTP/1.1\r\nHost: api.test\r\nX-Forwarded-Host: other.test\r\nConnection: Host\r\n": true,
		"GET / HTTP/1.0\r\n": true,
	} {
		conn := r.secure()
		fmt.Fprint(conn, request, "X-Key: ", r.placeholder, "\r\n\r\n")
		check(conn.CloseWrite())
		got := <-heard
		if strings.Contains(got, "other") || strings.Contains(got, "Connection") || reaches != (strings.Contains(got, token) && strings.Contains(got, "Host: api.test")) {
			t.Errorf("%q came as %q", request, got)
		}
	}
}

func TestTheHostHeaderIsNotSwapped(t *testing.T) {
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " ", r.Header.Get("X-Key") == token)
	}, func(t *testing.T, r *secretRig) {
		host := r.placeholder + ".api.test"
		r.world.name(host, "203.0.113.1")
		check(r.vault.Set("box", "TOKEN", []string{"*.api.test"}, nil))
		if status, _, body := fetch(r.client, get("https://"+host+"/", "X-Key", r.placeholder)); body != host+" true" {
			t.Errorf("got %d %q", status, body)
		}
	})
}

func TestNoTransferCodingIsOffered(t *testing.T) {
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Te")) })
	for offer, want := range map[string]string{"deflate,gzip;q=0.3": "", "gzip, trailers": "trailers"} {
		if status, _, body := fetch(r.client, get("https://api.test/", "Te", offer)); body != want {
			t.Errorf("%q came as %d %q", offer, status, body)
		}
	}
}

func TestResponsesAreAsWithoutASecret(t *testing.T) {
	text := strings.Repeat("0123456789", 9000)
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Heard", r.Header.Get("Accept-Encoding")+r.Header.Get("User-Agent")+r.RequestURI)
		if r.URL.Path == "/gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			serveText(w, r, zipped(text))
		} else {
			serveText(w, r, text)
		}
	}, func(t *testing.T, r *secretRig) {
		for _, c := range [][]string{
			{"GET", "/"}, {"GET", "//a%2fb?c", "User-Agent", ""}, {"HEAD", "/"}, {"GET", "/", "If-None-Match", `"one"`},
			{"GET", "/gzip"}, {"GET", "/gzip", "Accept-Encoding", "gzip,  br"}, {"HEAD", "/gzip"},
			{"GET", "/", "Range", "bytes=100-199"}, {"GET", "/", "Range", "bytes=-7"}, {"HEAD", "/", "Range", "bytes=5-"},
			{"GET", "/gzip", "Range", "bytes=0-"}, {"GET", "/gzip", "Range", "bytes=90-99", "X-Any-Version", "1"},
		} {
			ask := func(host string) []any {
				request := get("https://"+host+c[1], c[2:]...)
				request.Method = c[0]
				status, header, body := fetch(r.client, request)
				return []any{status, header, body}
			}
			if got, want := ask("api.test"), ask("other.test"); !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %.200v, want %.200v", c, got, want)
			}
		}
	})
}

func TestNoRangeHoldsPartOfAValue(t *testing.T) {
	text := token + strings.Repeat(".", 150) + token + strings.Repeat("_", 150) + token
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) { serveText(w, r, text) }, func(t *testing.T, r *secretRig) {
		rapid.Check(t, func(t *rapid.T) {
			var items []string
			missing := map[int]bool{}
			for range rapid.IntRange(1, 3).Draw(t, "ranges") {
				first, size := rapid.IntRange(0, len(text)+9).Draw(t, "first"), rapid.IntRange(1, 30).Draw(t, "size")
				item := fmt.Sprintf("%d-%d", first, first+size-1)
				if rapid.Bool().Draw(t, "suffix") {
					item, first = fmt.Sprint(-size), len(text)-size
				}
				items = append(items, item)
				for i := first; i < min(len(text), first+size); i++ {
					missing[i] = true
				}
			}
			take := func(bounds, body string) {
				var first, last int
				if _, _ = fmt.Sscanf(bounds, "bytes %d-%d/", &first, &last); body != starred(text)[first:last+1] {
					t.Fatalf("%s is %q", bounds, body)
				}
				for i := first; i <= last; i++ {
					delete(missing, i)
				}
			}
			status, header, body := fetch(r.client, get("https://api.test/", "Range", "bytes="+strings.Join(items, ", ")))
			_, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
			switch {
			case status == http.StatusRequestedRangeNotSatisfiable:
			case status == http.StatusOK:
				take(fmt.Sprintf("bytes 0-%d/", len(text)-1), body)
			case params["boundary"] == "":
				take(header.Get("Content-Range"), body)
			default:
				parts := multipart.NewReader(strings.NewReader(body), params["boundary"])
				for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
					take(part.Header.Get("Content-Range"), string(must(io.ReadAll(part))))
				}
			}
			if len(missing) > 0 {
				t.Fatalf("%d lacks the bytes %v", status, missing)
			}
		})
	})
}

func TestARangeWithNoMarginsIsRefused(t *testing.T) {
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", "bytes=0-9") // as a host that takes any unit for bytes
		serveText(w, r, token)
	})
	for method, ranges := range map[string]string{http.MethodGet: "items=0-9", http.MethodPut: "bytes=0-9"} {
		request := get("https://api.test/", "Range", ranges)
		request.Method = method
		if status, _, body := fetch(r.client, request); status != http.StatusBadGateway {
			t.Errorf("%s of %s gave %d %q", method, ranges, status, body)
		}
	}
}

func TestACompressedBodyThatWasCutOffIsScrubbedNextTime(t *testing.T) {
	noise := make([]byte, 5<<18)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	bodies := map[string]string{"/large": zipped(string(noise) + token), "/small": zipped("a " + token)}
	inBothVersions(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		serveText(w, r, bodies[r.URL.Path])
	}, func(t *testing.T, r *secretRig) {
		read := func(path string, header ...string) (string, error) {
			response, err := r.client.Do(get("https://api.test"+path, header...))
			check(err)
			defer response.Body.Close()
			content, err := gzip.NewReader(response.Body)
			if err != nil {
				return response.Status, err
			}
			text, err := io.ReadAll(content)
			return string(text), err
		}
		if text, err := read("/large"); err == nil || !bytes.HasPrefix(noise, []byte(text)) {
			t.Errorf("at first: %d bytes, %v", len(text), err)
		}
		r.wantLog("ask again")
		if text, err := read("/large"); err != nil || text != string(noise)+starred(token) {
			t.Errorf("then: %d bytes, %v", len(text), err)
		}
		if text, _ := read("/small", "Range", "bytes=0-20", "X-Any-Version", "1"); text != "502 Bad Gateway" {
			t.Errorf("a range gave %q", text)
		}
	})
}

// call sends one request of HTTP/2 by hand, and returns its response's frames.
func (r *secretRig) call(fields ...string) (frames []string) {
	conn := r.secure("h2")
	defer conn.Close()
	fmt.Fprint(conn, http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range append([]string{":method=POST", ":scheme=https"}, fields...) {
		name, value, _ := strings.Cut(field, "=")
		check(encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	check(framer.WriteSettings())
	check(framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
	for {
		frame := must(framer.ReadFrame())
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			var pairs []string
			for _, field := range frame.Fields {
				pairs = append(pairs, field.Name+"="+field.Value)
			}
			frames = append(frames, strings.Join(pairs, " "))
		case *http2.DataFrame:
			frames = append(frames, string(frame.Data()))
		case *http2.RSTStreamFrame:
			return append(frames, "reset")
		}
		if frame.Header().StreamID == 1 && frame.Header().Flags.Has(http2.FlagDataEndStream) {
			return frames
		}
	}
}

func TestFramesOfGRPC(t *testing.T) {
	const message = "\x00\x00\x00\x00\x02ok"
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "api.test" || r.Header.Get("Host") != "" {
			t.Errorf("the host got a request for %s, %s", r.Host, r.Header.Get("Host"))
		}
		w.Header()["Date"], w.Header()["Content-Length"] = nil, nil
		w.Header().Set("Content-Type", "application/grpc")
		if r.URL.Path == "/refuse" {
			w.Header().Set("Grpc-Message", string(must(base64.RawStdEncoding.DecodeString(r.Header.Get("Key-Bin")))))
			w.Header().Set("Heard-Bin", r.Header.Get("Key-Bin"))
			return
		}
		fmt.Fprint(w, message)
		w.(http.Flusher).Flush()
		if r.URL.Path == "/break" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	const head = ":status=200 content-type=application/grpc"
	key := "key-bin=" + base64.StdEncoding.EncodeToString([]byte(r.placeholder))
	for _, c := range []struct{ fields, want string }{
		{":authority=api.test :path=/answer", head + "|" + message + "|grpc-status=0|"},
		{":authority=api.test :path=/refuse " + key, head + " grpc-message=" + starred(token) + " heard-bin=" + base64.RawStdEncoding.EncodeToString([]byte(starred(token))) + "|"},
		{":authority=api.test :path=/break", " grpc-status=14|"},
		// In these, the handler checks that it hears of no other host.
		{":authority=other.test :path=/answer host=api.test", ""},
		{":path=/answer host=other.test", ":status=421"},
		{":authority=api.test :path=https://other.test/", ""},
		{":authority=api.test :path=/answer host=other.test", ""},
	} {
		got := strings.Join(r.call(strings.Fields(c.fields)...), "|") + "|"
		if joined := strings.Replace(got, "\x02|ok", "\x02ok", 1); !strings.Contains(joined, c.want) {
			t.Errorf("%s gave %q", c.fields, got)
		}
	}
}

func TestStreamsAreBounded(t *testing.T) {
	var open atomic.Int32
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	transport := r.client.Transport.(*http.Transport)
	transport.ForceAttemptHTTP2 = true
	var bodies []io.Closer
	for len(bodies) < 600 {
		response := must(r.client.Get("https://api.test/")) //nolint:bodyclose // below
		bodies = append(bodies, response.Body)
		if response.StatusCode == http.StatusServiceUnavailable {
			break
		}
	}
	if dialled, _ := r.world.seen(); open.Load() != 512 || len(dialled) != 5 {
		t.Errorf("%d streams are open, after %d connections", open.Load(), len(dialled))
	}
	for _, body := range bodies {
		check(body.Close())
	}
	eventually(t, "the host's streams end with the guest's", func() bool { return open.Load() == 0 })
}

func TestStreamsGoOnAfterTheHostRetiresAConnection(t *testing.T) {
	r := newSecretRig(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // the server makes a GOAWAY of that
		whereIsTheToken(w, r)
	})
	r.client.Transport.(*http.Transport).ForceAttemptHTTP2 = true
	for range 3 {
		if status, _, body := fetch(r.client, get("https://api.test/", "X-Key", r.placeholder)); body != "header " {
			t.Errorf("got %d %q", status, body)
		}
	}
}
