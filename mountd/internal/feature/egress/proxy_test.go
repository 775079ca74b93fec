package egress_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"harness/mountd/internal/feature/egress"
)

// behindProxy returns a host whose proxy knows the servers of beyond by name.
// Like most proxies, it tunnels to any port but 80.
func (w *world) behindProxy(t *testing.T, beyond *world) egress.Config {
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=" {
			reply.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect {
			fmt.Fprint(reply, "fetched ", r.RequestURI, r.Header.Get("Authorization"))
			return
		}
		far, err := beyond.dial(t.Context(), "tcp", r.RequestURI)
		if err != nil || r.URL.Port() == "80" {
			reply.WriteHeader(http.StatusForbidden)
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(reply).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(proxy.Close)
	w.place("proxy.test:3128", proxy.Listener.Addr())
	config, address := w.config(), "http://me:pw@proxy.test:3128"
	config.Proxy = (&httpproxy.Config{HTTPProxy: address, HTTPSProxy: address, NoProxy: "near.test"}).ProxyFunc()
	return config
}

func TestTunnelsThroughTheHostsProxy(t *testing.T) {
	w, beyond := newWorld(), newWorld()
	beyond.serve(t, "far.test:443", echo)
	w.name("near.test", "203.0.113.1")
	w.name("sly.test", "203.0.113.1", "10.0.0.1")
	w.serve(t, "203.0.113.1:443", echo)
	w.serve(t, "127.0.0.1:7", echo)
	g := newGuest(t, open(t, w.behindProxy(t, beyond)).Network(policy("public,host.internal:7"), nil))
	for _, address := range []string{"far.test:443", "near.test:443", "host.internal:7"} {
		g.wantEcho(g.connect("tcp", address))
	}
	for _, address := range []string{"missing.test:443", "sly.test:443", "intranet:443", "metadata.cloud.internal:443", "10.0.0.1:443"} {
		g.wantRefused(address)
	}
	for _, disguised := range []string{"127.1:443", "2130706433:443", "0x7f000001:443"} {
		if _, err := g.dial(t.Context(), "tcp", disguised); err == nil {
			t.Errorf("%s was reached", disguised)
		}
	}
	if asked, _ := beyond.seen(); !slices.Equal(asked, []string{"far.test:443", "missing.test:443"}) {
		t.Errorf("the proxy was asked for %v", asked)
	}
	g.wantLog("allowed tcp far.test:443: through the host's proxy", "failed tcp missing.test:443: the host's proxy: it answered 403", "denied tcp sly.test:443 (10.0.0.1)")
}

func TestPlainHTTPThroughTheHostsProxy(t *testing.T) {
	g := newGuest(t, open(t, newWorld().behindProxy(t, newWorld())).Network(policy("far.test"), nil))
	client := &http.Client{Transport: &http.Transport{DialContext: g.dial}}
	for range 2 {
		if _, _, body := fetch(client, get("http://far.test/a%2Fb?c;d")); body != "fetched http://far.test/a%2Fb?c;d" {
			t.Errorf("got %q", body)
		}
	}
	fronted := get("http://far.test/")
	fronted.Host = "other.test"
	if status, _, _ := fetch(client, fronted); status != http.StatusMisdirectedRequest {
		t.Errorf("a request for another host got %d", status)
	}
	opaque := get("http://far.test/")
	opaque.URL = &url.URL{Scheme: "http", Host: "far.test", Opaque: "http:other.test/"}
	if status, _, body := fetch(client, opaque); status < 400 {
		t.Errorf("an opaque URL got %q", body)
	}
}
