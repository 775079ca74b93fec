// Package e2btest serves E2B's API for a test, on the operations of package opstest.
package e2btest

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/web"
)

// A Site is a listener on loopback, and an unlimited key to it.
type Site struct {
	*opstest.Env
	URL, Key string

	t testing.TB
}

// New starts one. Each of change may edit its config first.
func New(t testing.TB, change ...func(*e2b.Config)) *Site {
	t.Helper()
	s := &Site{Env: opstest.New(t, ops.Limits{}), t: t}
	config := e2b.Config{Config: call.Config{Ops: s.Ops, Host: s.Host, Body: 1 << 20, Upload: 64 << 20}, Tokens: s.Tokens, Rates: web.NewRates(100_000), Net: "none"}
	for _, edit := range change {
		edit(&config)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	s.Must(err)
	server := e2b.New(config)
	go server.Serve(listener)
	t.Cleanup(func() { s.Must(server.Close()) })
	s.URL = "http://" + listener.Addr().String()
	_, s.Key, err = s.Tokens.CreateE2B("", token.Rights{})
	s.Must(err)
	return s
}

// A Head is an answer without its body.
type Head struct {
	StatusCode int
	Header     http.Header
}

// Request sends a body as JSON, unless it is nil, and returns the answer with its whole body.
func (s *Site) Request(header http.Header, method, path string, body any) (Head, []byte) {
	s.t.Helper()
	var text []byte
	if body != nil {
		var err error
		text, err = json.Marshal(body)
		s.Must(err)
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, bytes.NewReader(text))
	s.Must(err)
	request.Header, request.Host, request.Close = header, header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	s.Must(err)
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	s.Must(err)
	return Head{response.StatusCode, response.Header}, text
}

// Expect calls the REST API with the key, and fails the test at any other status.
// It decodes the answer into out, unless that is nil.
func (s *Site) Expect(status int, method, path string, body, out any) {
	s.t.Helper()
	response, text := s.Request(http.Header{"X-Api-Key": {s.Key}}, method, path, body)
	if response.StatusCode != status {
		s.t.Fatalf("%s %s: %d %s; want %d", method, path, response.StatusCode, text, status)
	}
	if out != nil {
		s.Must(json.Unmarshal(text, out))
	}
}

// Connect returns the headers with which an SDK reaches the envd of a sandbox, by its ID or name.
func (s *Site) Connect(sandbox string) http.Header {
	s.t.Helper()
	var access struct{ SandboxID, EnvdAccessToken string }
	s.Expect(http.StatusOK, "POST", "/sandboxes/"+sandbox+"/connect", nil, &access)
	return http.Header{"E2b-Sandbox-Id": {access.SandboxID}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {access.EnvdAccessToken}}
}
