package e2b_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
)

// wantListed follows the pages of a list.
func (s site) wantListed(query string, want ...box) {
	s.t.Helper()
	var got []box
	for next, first := "", true; first || next != ""; first = false {
		response, text := s.Request(http.Header{"X-Api-Key": {s.Key}}, "GET", "/v2/sandboxes?"+query+"&nextToken="+url.QueryEscape(next), nil)
		var page []box
		s.Must(json.Unmarshal(text, &page))
		got, next = append(got, page...), response.Header.Get("X-Next-Token")
	}
	if !slices.EqualFunc(got, want, func(a, b box) bool { return a.SandboxID == b.SandboxID }) {
		s.t.Errorf("?%s lists %v, want %v", query, got, want)
	}
}

func TestLists(t *testing.T) {
	s := newSite(t)
	s.do(ops.Create{Create: opstest.Small("not-e2b")})
	const odd = "a b&c=d%20é+"
	a, b, c := s.create(object{"metadata": object{"run": "1", "odd key": odd}}), s.create(object{"metadata": object{"run": "1"}}), s.create(nil)
	s.Expect(http.StatusNoContent, "POST", b.path("/pause"), nil, nil)
	s.wantListed("limit=1", c, b, a)
	s.wantListed("limit=2&order=asc", a, b, c)
	s.wantListed("state=running", c, a)
	s.wantListed("state=paused,running&metadata=run%3D1", b, a)
	s.wantListed("metadata="+url.QueryEscape(url.Values{url.PathEscape("odd key"): {url.PathEscape(odd)}}.Encode()), a)
	s.wantListed("template=base")
	s.wantListed("template=busybox&startedAfter="+url.QueryEscape(s.info(a).StartedAt.Format(time.RFC3339Nano)), c, b, a)
	s.wantListed("startedAfter=2999-01-01T00:00:00Z")
	if got := s.info(a).Metadata; len(got) != 2 || got["odd key"] != odd {
		t.Errorf("its metadata is %q", got)
	}
	for _, wrong := range []string{"state=gone", "limit=0", "order=up", "startedAfter=today", "metadata=a%3D%25"} {
		s.refused(http.StatusBadRequest, strings.Split(wrong, "=")[0], "GET", "/v2/sandboxes?"+wrong, nil)
	}
}

func TestAPausedSandboxDoesNotTimeOut(t *testing.T) {
	s := newSite(t)
	made := s.create(object{"timeout": 600})
	end := s.info(made).EndAt
	s.Expect(http.StatusOK, "POST", made.path("/connect"), object{"timeout": 10}, nil)
	if got := s.info(made).EndAt; !got.Equal(end) {
		t.Errorf("a connect has moved its end from %s to %s", end, got)
	}
	s.Expect(http.StatusNoContent, "POST", made.path("/pause"), nil, nil)
	s.refused(http.StatusConflict, "paused already", "POST", made.path("/pause"), nil)
	s.Expect(http.StatusNoContent, "POST", made.path("/timeout"), object{"timeout": 0}, nil)
	if said := s.health(http.StatusBadGateway, made); !strings.Contains(said, "was not found") {
		t.Errorf("its guest says %s", said)
	}
	if got := s.ours(made); got.State != "paused" || !got.ExpiresAt.IsZero() {
		t.Errorf("it is %s, until %s", got.State, got.ExpiresAt)
	}
	s.Expect(http.StatusOK, "POST", made.path("/connect"), object{"timeout": 6000}, nil)
	s.health(http.StatusNoContent, made)
	if got := s.ours(made); got.OnTTL != "remove" || time.Until(got.ExpiresAt) < time.Hour {
		t.Errorf("it is to %s at %s", got.OnTTL, got.ExpiresAt)
	}
	s.Expect(http.StatusNoContent, "POST", made.path("/timeout"), object{"timeout": 0}, nil)
	s.eventually("its end", func() bool { return len(s.Host.List()) == 0 })
	s.health(http.StatusBadGateway, made)
	s.Expect(http.StatusNotFound, "DELETE", made.path(""), nil, nil)
}

func TestWhatATimeoutsPauseKeeps(t *testing.T) {
	s := newSite(t)
	timeOut := func(made box) {
		s.Expect(http.StatusNoContent, "POST", made.path("/timeout"), object{"timeout": 0}, nil)
		s.eventually("a pause", func() bool { return s.info(made).State == "paused" })
	}
	wakes := s.create(object{"autoPause": true, "autoResume": object{"enabled": true}})
	timeOut(wakes)
	s.health(http.StatusNoContent, wakes)
	if got := s.ours(wakes); got.State != "running" || got.OnTTL != "pause" || time.Until(got.ExpiresAt) < time.Minute {
		t.Errorf("a request leaves it as %+v", got)
	}

	// What a simulated guest has under /dev/shm is in its memory.
	boots := s.create(object{"autoPause": true, "autoPauseMemory": false})
	remembers := func() bool {
		s.Expect(http.StatusOK, "POST", boots.path("/connect"), nil, nil)
		return strings.Contains(s.Run(s.Host.ByID(boots.SandboxID), "cat /dev/shm/mark; true"), "here")
	}
	s.Run(s.Host.ByID(boots.SandboxID), "echo here > /dev/shm/mark")
	s.Expect(http.StatusNoContent, "POST", boots.path("/pause"), nil, nil)
	if !remembers() {
		t.Error("a pause on request has lost the memory")
	}
	timeOut(boots)
	s.health(http.StatusBadGateway, boots)
	if remembers() {
		t.Error("the timeout has kept the memory")
	}
}

func TestConnectingGivesOurOwnSandboxNoTimeout(t *testing.T) {
	s := newSite(t)
	s.do(ops.Create{Create: opstest.Small("mine")})
	mine := box{SandboxID: "mine"}
	s.Expect(http.StatusOK, "POST", mine.path("/connect"), object{"timeout": 1}, nil)
	s.Expect(http.StatusNoContent, "POST", mine.path("/pause"), object{"memory": false}, nil)
	s.Expect(http.StatusOK, "POST", mine.path("/connect"), object{"timeout": 1}, nil)
	if got := s.ours(mine); got.State != "running" || got.TTLMS != 0 || len(got.Labels) != 0 {
		t.Errorf("it is left as %+v", got)
	}
}

func TestARepeatedCreateMakesOneSandbox(t *testing.T) {
	s := newSite(t)
	for _, request := range []string{"a", "a", "b"} {
		if response, text := s.Request(http.Header{"X-Api-Key": {s.Key}, "Idempotency-Key": {request}}, "POST", "/v2/sandboxes", small(nil)); response.StatusCode != http.StatusCreated {
			t.Fatalf("%s", text)
		}
	}
	if got := len(s.Host.List()); got != 2 {
		t.Errorf("there are %d sandboxes", got)
	}
}

func TestNoOptionIsPassedOver(t *testing.T) {
	s := newSite(t)
	for words, options := range map[string]object{
		"volumes":              {"volumeMounts": []object{{"name": "a", "path": "/a"}}},
		"iam":                  {"iam": object{"tokens": object{"a": 1}}},
		"after a time":         {"pausedRetentionSeconds": 3600},
		"transform":            {"network": object{"rules": object{"a.test": []int{}}}},
		"egress proxy":         {"network": object{"egressProxy": object{"address": "a.test:1"}}},
		"exposeLocalhostPorts": {"network": object{"exposeLocalhostPorts": false}},
		"network.allowUDP":     {"network": object{"allowUDP": false}},
		"mcp-gateway":          {"templateID": "mcp-gateway", "mcp": object{"a": object{}}},
		"readOnly":             {"readOnly": true},
	} {
		s.refused(http.StatusNotImplemented, words, "POST", "/v2/sandboxes", small(options))
	}
	for words, options := range map[string]object{
		"templateID":      {"templateID": ""},
		"timeout":         {"timeout": -1},
		"memoryMB":        {"memoryMB": "much"},
		"e2b/":            {"metadata": object{"e2b/public": "yes"}},
		"denyOut":         {"network": object{"denyOut": []string{"a.test"}}},
		"maskRequestHost": {"network": object{"maskRequestHost": "a\nb"}},
	} {
		s.refused(http.StatusBadRequest, words, "POST", "/v2/sandboxes", small(options))
	}
	s.refused(http.StatusNotImplemented, "volumes", "POST", "/volumes", nil)
	s.refused(http.StatusNotFound, "no route", "GET", "/nothing", nil)
	if got := len(s.Host.List()); got != 0 {
		t.Errorf("%d sandboxes were made", got)
	}
	s.create(object{"secure": false, "volumeMounts": []int{}, "iam": nil, "later": object{}})
}

func TestTheNetworkOptionsBecomeThePolicy(t *testing.T) {
	s := newSite(t)
	made := s.create(object{"network": object{"denyOut": []string{"0.0.0.0/0"}, "allowOut": []string{"*.a.test"}}})
	wantPolicy := func(want string) {
		t.Helper()
		if got := s.Features.Network.Policy(s.Host.ByID(made.SandboxID)).String(); got != want {
			t.Errorf("the policy is %s, want %s", got, want)
		}
	}
	wantPolicy("list,*.a.test")
	if got := s.info(made).Network; !slices.Equal(got.AllowOut, []string{"*.a.test"}) || !slices.Equal(got.DenyOut, []string{"0.0.0.0/0"}) {
		t.Errorf("it shows %+v", got)
	}
	s.Expect(http.StatusNoContent, "PUT", made.path("/network"), object{"allow_internet_access": true}, nil)
	wantPolicy("none") // the daemon's
}

func TestMetricsAreOfThisInstant(t *testing.T) {
	s := newSite(t)
	made := s.create(nil)
	s.create(nil)
	for query, want := range map[string]int{"": 1, "?start=1&end=2": 0, "?start=1": 1, "?start=99999999999": 0} {
		var samples []struct{ MemTotal int64 }
		s.Expect(http.StatusOK, "GET", made.path("/metrics"+query), nil, &samples)
		if len(samples) != want || want == 1 && samples[0].MemTotal != 128<<20 {
			t.Errorf("%q gives %+v", query, samples)
		}
	}
	var many struct{ Sandboxes map[string]object }
	s.Expect(http.StatusOK, "GET", "/sandboxes/metrics?sandbox_ids=absent,"+made.SandboxID, nil, &many)
	if len(many.Sandboxes) != 1 || many.Sandboxes[made.SandboxID] == nil {
		t.Errorf("those of many are %v", many)
	}
}
