package e2b_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b"
	"harness/mountd/internal/view/e2b/e2btest"
	"harness/mountd/wire"
)

type object = map[string]any

// A box has the fields of all of E2B's descriptions of a sandbox.
type box struct {
	SandboxID, TemplateID, State, Domain string
	EnvdAccessToken, TrafficAccessToken  string
	StartedAt, EndAt                     time.Time
	Metadata                             map[string]string
	Network                              struct {
		AllowOut, DenyOut  []string
		AllowPublicTraffic bool
	}
}

func (b box) path(rest string) string { return "/sandboxes/" + b.SandboxID + rest }

// A site is a listener, as one key sees it.
type site struct {
	*e2btest.Site
	t *testing.T
}

func newSite(t *testing.T, change ...func(*e2b.Config)) site {
	return site{e2btest.New(t, change...), t}
}

// withKey also returns the new key's ID.
func (s site) withKey(rights token.Rights) (site, string) {
	key, secret, err := s.Tokens.CreateE2B("", rights)
	s.Must(err)
	other := *s.Site
	other.Key = secret
	return site{&other, s.t}, key.ID
}

func small(options object) object {
	body := object{"templateID": "busybox", "memoryMB": 128}
	maps.Copy(body, options)
	return body
}

func (s site) create(options object) (made box) {
	s.t.Helper()
	s.Expect(http.StatusCreated, "POST", "/v2/sandboxes", small(options), &made)
	return made
}

func (s site) info(of box) (described box) {
	s.t.Helper()
	s.Expect(http.StatusOK, "GET", of.path(""), nil, &described)
	return described
}

// refused wants E2B's form of error, with some words in its message.
func (s site) refused(status int, words, method, path string, body any) {
	s.t.Helper()
	var failure struct {
		Code    int
		Message string
	}
	s.Expect(status, method, path, body, &failure)
	if failure.Code != status || !strings.Contains(failure.Message, words) {
		s.t.Errorf("%s %s is refused with %+v, which lacks %q", method, path, failure, words)
	}
}

// ours describes a sandbox as harness does.
func (s site) ours(of box) wire.Sandbox {
	s.t.Helper()
	described, err := ops.Ask(s.t.Context(), s.Ops.As(ops.Owner()), ops.Sandbox{On: ops.On{Sandbox: of.SandboxID}})
	s.Must(err)
	return described
}

func (s site) do(request ops.Request) {
	s.t.Helper()
	_, err := s.Ops.Do(s.t.Context(), ops.Owner(), request)
	s.Must(err)
}

// guest sends a GET to a port of a sandbox, with headers as NAME, VALUE, ….
func (s site) guest(status int, id, port, path string, headers ...string) string {
	s.t.Helper()
	header := http.Header{"E2b-Sandbox-Id": {id}, "E2b-Sandbox-Port": {port}}
	for pair := range slices.Chunk(headers, 2) {
		header.Set(pair[0], pair[1])
	}
	response, text := s.Request(header, "GET", path, nil)
	if response.StatusCode != status {
		s.t.Errorf("port %s%s with %q: %d %s; want %d", port, path, headers, response.StatusCode, text, status)
	}
	return string(text)
}

func (s site) health(status int, of box) string {
	s.t.Helper()
	return s.guest(status, of.SandboxID, "49983", "/health", "X-Access-Token", of.EnvdAccessToken)
}

func (s site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("%s never came", what)
		}
	}
}
