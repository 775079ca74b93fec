package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/web"
	"harness/mountd/wire"
)

// example makes a call of a pattern.
func example(pattern, id string) string {
	return regexp.MustCompile(`\{.*?\}`).ReplaceAllString(strings.ReplaceAll(pattern, "{id}", id), "x")
}

func isPublic(pattern string) bool {
	return slices.Contains([]string{"GET /health", "GET /readyz", "POST /api/auth/challenge", "POST /api/auth/session"}, pattern)
}

func TestEveryRouteNeedsAToken(t *testing.T) {
	s := newSite(t, Limits{})
	made, revoked, err := s.Tokens.Create("", token.Rights{})
	must(t, err)
	must(t, s.Tokens.Revoke(made.ID))
	lines := []string{"GET /", "GET /nowhere", "DELETE /health", "GET /sandboxes/", "GET //tokens", "GET /health/../tokens", "OPTIONS /sandboxes"}
	for _, route := range routes() {
		if !isPublic(route.pattern) {
			lines = append(lines, example(route.pattern, "self"))
		}
	}
	for _, secret := range []string{"", token.NewSecret(), revoked, "v4.local.AAAA"} {
		stranger := s.bearer(t, secret)
		stranger.header.Set(wire.SandboxHeader, "x")
		for _, line := range lines {
			if stranger.gets(401, line, `"code":"EACCES"`).header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s does not say how to authenticate", line)
			}
		}
		stranger.gets(200, "GET /health", `"ok"`)
		stranger.gets(200, "POST /api/auth/challenge", "nonce", "message", "expires_at")
		stranger.gets(400, `POST /api/auth/session {"nonce":"x","signature":"12"}`, "signature")
		stranger.gets(401, `POST /api/auth/session {"nonce":"x","signature":"`+strings.Repeat("1b", 65)+`"}`, "nonce")
	}
}

func TestAReadingTokenChangesNothing(t *testing.T) {
	reader := newSite(t, Limits{}).holder(t, token.Rights{ReadOnly: true})
	for _, route := range routes() {
		changes := !strings.HasPrefix(route.pattern, "GET ") || strings.HasSuffix(route.pattern, "/ws")
		if changes && !strings.Contains(route.pattern, "/auth/") {
			reader.gets(403, example(route.pattern, "a"), "limited to reading")
		}
	}
	reader.gets(403, "GET /tokens")
	reader.gets(200, "GET /sandboxes", "[]")
	reader.gets(200, "GET /metrics", `harness_sandboxes{state="running"} 0`, `code="403",route="GET /tokens"} 1`)
}

func TestOpenAPIAndManualMatchTheRoutes(t *testing.T) {
	s := newSite(t, Limits{})
	text := s.holder(t, token.Rights{}).gets(200, "GET /openapi.json").body
	var served document
	must(t, json.Unmarshal([]byte(text), &served))
	manual, err := os.ReadFile("../../../../docs/api.md")
	must(t, err)
	documented := 0
	for path, operations := range served.Paths {
		for method, o := range operations {
			documented++
			pattern := strings.ToUpper(method) + " " + path
			method, target, _ := strings.Cut(example(pattern, "a"), " ")
			if _, matched := s.mux.Handler(httptest.NewRequest(method, target, nil)); strings.ReplaceAll(matched, "...", "") != pattern {
				t.Errorf("%s is served by %q", pattern, matched)
			}
			if (len(o.Security) == 0) != isPublic(pattern) {
				t.Errorf("%s has the security %v", pattern, o.Security)
			}
			short := strings.NewReplacer("/api/sandboxes/{id}/", "/api/sandbox/", "/sandboxes/{id}/", "…/").Replace(pattern)
			if !strings.Contains(string(manual), "`"+pattern+"`") && !strings.Contains(string(manual), "`"+short+"`") {
				t.Errorf("docs/api.md lacks %s", pattern)
			}
		}
	}
	if documented != len(routes()) {
		t.Errorf("%d operations for %d routes", documented, len(routes()))
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/(\w*)`).FindAllStringSubmatch(text, -1) {
		if len(served.Components.Schemas[ref[1]].Properties) == 0 {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
}

func TestMalformedInputIsNamed(t *testing.T) {
	s := newSite(t, Limits{Body: 1 << 10})
	admin := s.holder(t, token.Rights{})
	for body, part := range map[string]string{
		`{"name":`: "not valid JSON", `[]`: "not a JSON object", `null`: "not a JSON object", `{} {}`: "goes on", "{\"name\":\"\xff\"}": "UTF-8",
		`{"title":"a"}`: "title", `{"name":7}`: "name", `{"name":"a/b"}`: "name", `{"cpus":0}`: "cpus", `{"cpus":1.5}`: "cpus",
		`{"memory":"lots"}`: "memory", `{"memory":true}`: "memory", `{"memory":-1}`: "memory", `{"disk":1}`: "disk", `{"disk_gb":99999999999}`: "disk_gb",
		`{"metadata_json":"{"}`: "metadata_json", `{"capabilities_json":"[1]"}`: "capabilities_json",
	} {
		admin.gets(400, "POST /sandboxes "+body, part, `"code":"EINVAL"`)
	}
	admin.gets(422, `POST /sandboxes {"metadata_json":"{\"runtime_backend\":\"tee\"}"}`, "tee")
	admin.gets(400, `POST /sandboxes {"backend":"qmeu","image":"absent"}`, "no back end") // before any image is sought
	admin.gets(413, `POST /sandboxes {"name":"`+strings.Repeat("a", 1024)+`"}`, "limits.body")
	admin.gets(400, `POST /tokens {"sandboxes":[]}`, "sandboxes")
	admin.gets(400, `POST /tokens {"sandboxes":["a b"]}`, "sandboxes")
	admin.gets(400, `POST /tokens {"readonly":true}`, "readonly", "read_only")
	admin.gets(400, "POST /ctl", "line")
	admin.gets(405, "PUT /sandboxes", "GET and POST")
	admin.gets(404, "DELETE /sandboxes/a/files/..", "no route")
	if len(s.Host.List()) != 0 || len(s.Tokens.List()) != 1 {
		t.Error("a refused call made something")
	}
}

func TestEachTokenHasItsOwnRate(t *testing.T) {
	s := newSite(t, Limits{Rate: 1})
	eager := s.holder(t, token.Rights{})
	got := eager.gets(200, "GET /sandboxes")
	for tries := 0; got.status == 200 && tries < 1000; tries++ {
		got = eager.call("GET /sandboxes")
	}
	if got.status != 429 || got.header.Get("Retry-After") != "1" || !strings.Contains(got.body, "limits.rate") {
		t.Errorf("got %+v", got)
	}
	eager.gets(200, "GET /health")
	s.holder(t, token.Rights{}).gets(200, "GET /sandboxes")
}

func TestATrippedBreakerSaysWhenToRetry(t *testing.T) {
	recorder := httptest.NewRecorder()
	q := &request{w: &reply{ResponseWriter: recorder}}
	q.refuse(fmt.Errorf("path: %w", sandbox.RetryError{After: 12 * time.Second}))
	if recorder.Code != http.StatusServiceUnavailable || recorder.Header().Get("Retry-After") != "12" {
		t.Errorf("got %d with %v", recorder.Code, recorder.Header())
	}
}

func FuzzExecBody(f *testing.F) {
	f.Add([]byte(`{"command":["a","b"],"env":{"A":"b"},"env_json":"{\"C\":\"d\"}","cwd":"/","timeout_ms":1}`))
	f.Add([]byte(`{"command":{"a":1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := decodeBody(text, new(wire.Exec)); err != nil && web.StatusOf(fs.Errno(err))/100 != 4 {
			t.Errorf("the client is not blamed for %v", err)
		}
	})
}
