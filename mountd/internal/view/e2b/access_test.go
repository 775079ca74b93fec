package e2b_test

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b"
	"harness/mountd/internal/view/web"
	"harness/mountd/wire"
)

const portIsClosed = "port is not open"

// reaches wants a request to be let through to a port, where nothing listens.
func (s site) reaches(of box, port string, headers ...string) {
	s.t.Helper()
	if said := s.guest(http.StatusBadGateway, of.SandboxID, port, "/", headers...); !strings.Contains(said, portIsClosed) {
		s.t.Errorf("port %s says %s", port, said)
	}
}

func TestAnAccessTokenIsForOneSandboxAndEndsWithItsKey(t *testing.T) {
	owner := newSite(t)
	s, keyID := owner.withKey(token.Rights{})
	a, b := s.create(nil), s.create(nil)
	s.health(http.StatusNoContent, a)
	for _, wrong := range []string{"", b.EnvdAccessToken, a.TrafficAccessToken, s.Key, a.EnvdAccessToken + "0"} {
		s.guest(http.StatusUnauthorized, a.SandboxID, "49983", "/health", "X-Access-Token", wrong, "E2b-Traffic-Access-Token", wrong)
	}
	stolen := *s.Site
	stolen.Key = a.EnvdAccessToken
	stolen.Expect(http.StatusUnauthorized, "GET", a.path(""), nil, nil)

	s.reaches(a, "80")
	s.Must(s.Tokens.Revoke(keyID))
	s.refused(http.StatusUnauthorized, "token create --e2b", "GET", a.path(""), nil)
	s.health(http.StatusUnauthorized, a)
	s.guest(http.StatusForbidden, a.SandboxID, "80", "/")
	s.guest(http.StatusForbidden, a.SandboxID, "80", "/", "E2b-Traffic-Access-Token", a.TrafficAccessToken)
	owner.health(http.StatusNoContent, owner.info(a))
}

func TestWhoReachesAPort(t *testing.T) {
	s := newSite(t)
	open, closed := s.create(nil), s.create(object{"network": object{"allowPublicTraffic": false}})
	s.reaches(open, "80")
	s.reaches(box{}, "", "Host", "80-"+open.SandboxID+"."+open.Domain)
	s.guest(http.StatusForbidden, s.ours(open).Name, "80", "/")
	s.guest(http.StatusUnauthorized, open.SandboxID, "49999", "/")
	s.reaches(open, "49999", "E2b-Traffic-Access-Token", open.TrafficAccessToken)
	s.guest(http.StatusBadRequest, open.SandboxID, "http", "/")

	s.guest(http.StatusForbidden, closed.SandboxID, "80", "/")
	s.guest(http.StatusForbidden, closed.SandboxID, "80", "/", "E2b-Traffic-Access-Token", open.TrafficAccessToken)
	s.reaches(closed, "80", "E2b-Traffic-Access-Token", closed.TrafficAccessToken)

	// No label, copied or inherited, opens another sandbox.
	s.do(ops.Set{On: ops.On{Sandbox: closed.SandboxID}, Set: wire.Set{Keys: wire.Keys{"label": {"e2b/public=" + s.ours(open).Labels["e2b/public"]}}}})
	s.guest(http.StatusForbidden, closed.SandboxID, "80", "/")
	s.do(ops.Fork{On: ops.On{Sandbox: open.SandboxID}, Fork: wire.Fork{Name: "copy"}})
	s.guest(http.StatusForbidden, s.Get("copy").ID(), "80", "/")
}

func TestASignedAddressIsForOneFile(t *testing.T) {
	s := newSite(t)
	s.create(nil)
	made := s.create(nil)
	status := func(method, path, signedPath, operation string, life time.Duration) int {
		until := fmt.Sprint(time.Now().Add(life).Unix())
		sum := sha256.Sum256([]byte(signedPath + ":" + operation + ":root:" + made.EnvdAccessToken + ":" + until))
		query := url.Values{"path": {path}, "username": {"root"}, "signature_expiration": {until}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}
		response, _ := s.Request(http.Header{}, method, "/files?"+query.Encode(), nil)
		return response.StatusCode
	}
	if got := status("GET", "/a", "/a", "read", time.Hour); got == http.StatusUnauthorized {
		t.Error("a right signature is refused")
	}
	for what, got := range map[string]int{
		"another path":  status("GET", "/b", "/a", "read", time.Hour),
		"a write":       status("POST", "/a", "/a", "read", time.Hour),
		"a late access": status("GET", "/a", "/a", "read", -time.Hour),
	} {
		if got != http.StatusUnauthorized {
			t.Errorf("%s gets %d", what, got)
		}
	}
}

func TestAKeyHasATokensLimits(t *testing.T) {
	s := newSite(t)
	theirs := s.create(nil)
	s.do(ops.Create{Create: opstest.Small("other")})

	reader, _ := s.withKey(token.Rights{ReadOnly: true})
	reader.info(theirs)
	reader.refused(http.StatusForbidden, "reading", "POST", "/v2/sandboxes", small(nil))
	reader.refused(http.StatusForbidden, "reading", "DELETE", theirs.path(""), nil)
	reader.refused(http.StatusForbidden, "reading", "POST", theirs.path("/pause"), nil)
	reader.refused(http.StatusForbidden, "reading", "POST", theirs.path("/timeout"), object{"timeout": 1})
	reader.guest(http.StatusForbidden, theirs.SandboxID, "80", "/", "X-Access-Token", reader.info(theirs).EnvdAccessToken)

	limited, _ := s.withKey(token.Rights{Sandboxes: []string{"a", "b"}})
	limited.refused(http.StatusForbidden, "net needs", "POST", "/v2/sandboxes", small(object{"allow_internet_access": false}))
	first, second := limited.create(nil), limited.create(nil)
	if a, b := s.ours(first).Name, s.ours(second).Name; a != "a" || b != "b" {
		t.Errorf("they are named %s and %s", a, b)
	}
	limited.refused(http.StatusTooManyRequests, "kill one", "POST", "/v2/sandboxes", small(nil))
	for _, id := range []string{theirs.SandboxID, "other", "absent"} {
		limited.refused(http.StatusForbidden, "limited to", "POST", "/sandboxes/"+id+"/connect", nil)
	}
	limited.wantListed("", second, first)
}

// wantOneRate sends each request thrice to a site whose rate is 1, and wants no more
// to pass than one account has had room for since began.
func (s site) wantOneRate(began time.Time, path string, headers ...http.Header) {
	s.t.Helper()
	const burst = 2
	passed := 0
	for _, header := range slices.Repeat(headers, 3) {
		response, _ := s.Request(header, "GET", path, nil)
		if response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "" {
			passed++
		}
	}
	if most := burst + int(time.Since(began).Seconds()); passed > most {
		s.t.Errorf("%d requests passed, want at most %d", passed, most)
	}
}

func TestAKeyAndItsAccessTokensShareARate(t *testing.T) {
	s := newSite(t, func(c *e2b.Config) { c.Rates = web.NewRates(1) })
	made := s.create(nil)
	s.wantOneRate(time.Now(), made.path(""), http.Header{"E2b-Sandbox-Id": {made.SandboxID}, "X-Access-Token": {made.EnvdAccessToken}}, http.Header{"X-Api-Key": {s.Key}})
}

func TestStrangersHaveARate(t *testing.T) {
	s := newSite(t, func(c *e2b.Config) { c.Rates = web.NewRates(1) })
	s.wantOneRate(time.Now(), "/sandboxes", http.Header{}, http.Header{"E2b-Sandbox-Id": {"box"}}, http.Header{"E2b-Sandbox-Id": {"box"}, "E2b-Sandbox-Port": {"80"}})
}

func TestAStalledBodyKeepsNobodyFromASandbox(t *testing.T) {
	s := newSite(t)
	made := s.create(nil)
	reader, _ := s.withKey(token.Rights{ReadOnly: true})
	stalled, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
	s.Must(err)
	defer stalled.Close()
	_, err = fmt.Fprintf(stalled, "POST %s HTTP/1.1\r\nHost: localhost\r\nX-API-Key: %s\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n", made.path("/connect"), reader.Key)
	s.Must(err)
	// The server says this once it has begun to read the body.
	if line, err := bufio.NewReader(stalled).ReadString('\n'); !strings.Contains(line, "100 Continue") {
		t.Fatalf("got %q, %v", line, err)
	}
	s.Expect(http.StatusNoContent, "POST", made.path("/timeout"), object{"timeout": 600}, nil)
}
