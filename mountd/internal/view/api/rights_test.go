package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// TestRights has three real sandboxes: mine, a user's fork of it, and hidden.
func TestRights(t *testing.T) {
	s := newSite(t, Limits{Rate: 1e6}, withMachines)
	admin := s.holder(t, token.Rights{})
	for _, name := range []string{"mine", "hidden"} {
		admin.gets(201, `POST /sandboxes {"name":"`+name+`","image":"busybox","memory":"256M","disk":"1G"}`)
	}
	admin.gets(201, `POST /sandboxes/mine/forks {"name":"users-fork"}`)
	if t.Failed() {
		t.FailNow()
	}
	t.Run("token", func(t *testing.T) { testNamedToken(t, s) })
	t.Run("guest", func(t *testing.T) { testGuestSeesOnlyItself(t, s) })
	t.Run("host", func(t *testing.T) { testHostNeedsUnlimitedCaller(t, s) })
	t.Run("forks", func(t *testing.T) { testGuestForks(t, s) })
	t.Run("history", func(t *testing.T) { testGuestHistoryQuota(t, s) })
	t.Run("backlog", func(t *testing.T) { testGuestSkipsBacklog(t, s) })
	t.Run("connections", func(t *testing.T) { testGuestConnections(t, s) })
	t.Run("sockets", func(t *testing.T) { testGuestSockets(t, s) })
	t.Run("revocation", func(t *testing.T) { testRevocationEndsSockets(t, s) })
}

// reaches lists every way to name another sandbox from mine.
func (s site) reaches(other string) []string {
	var lines []string
	for _, route := range routes() {
		if route.onSandbox() && strings.Contains(route.pattern, "{id}") && s.access(route) >= ops.Writing {
			lines = append(lines, example(route.pattern, other))
		}
	}
	for _, line := range []string{
		`POST /branch {"target":"REF"}`, `POST /branches {"name":"b","ref":"REF"}`, `POST /forks {"name":"spare","ref":"REF"}`,
		"GET /snapshots?ref=REF", "GET /snapshots/REF", "DELETE /snapshots/REF", "GET /diff?from=REF", "GET /diff?to=REF&to=HEAD",
		"GET /archive?path=/&ref=REF", "GET /9p?ref=REF",
		`POST /merge {"ref":"REF"}`, "POST /ctl merge -n REF /", "POST /ctl merge " + other + "@ /", "GET /diff?to=" + other + "@",
		"POST /ctl checkout REF", "POST /ctl CHECKOUT -f 'REF'", "POST /ctl checkout -b b REF", "POST /ctl branch -f b REF",
		"POST /ctl fork spare REF~0", "POST /ctl drop REF", `POST /ctl {"line":"resume\ncheckout REF"}`,
	} {
		lines = append(lines, strings.ReplaceAll(strings.Replace(line, " /", " /sandboxes/mine/", 1), "REF", other+"@main"))
	}
	return lines
}

// cannotReach checks that other sandboxes look just like one that does not exist.
func (v visitor) cannotReach(s site, status int, others ...string) {
	v.t.Helper()
	for i, absent := range s.reaches("absent") {
		status := status
		if strings.Contains(absent, "/jobs") || strings.Contains(absent, "/reflog") || strings.Contains(absent, "/stats") {
			status = 403 // a guest is refused these for any sandbox
		}
		want := v.gets(status, absent).body
		for _, other := range others {
			v.gets(status, s.reaches(other)[i], strings.ReplaceAll(want, "absent", other))
		}
	}
	// A bare name might be a branch's.
	for _, line := range []string{"POST /sandboxes/mine/ctl merge absent /", "GET /sandboxes/mine/diff?from=absent"} {
		want := v.gets(404, line).body
		for _, other := range others {
			v.gets(404, strings.ReplaceAll(line, "absent", other), strings.ReplaceAll(want, "absent", other))
		}
	}
}

func (v visitor) lists(want ...string) {
	v.t.Helper()
	var all []wire.Sandbox
	must(v.t, json.Unmarshal([]byte(v.gets(200, "GET /sandboxes").body), &all))
	var operator operatorSandboxes
	must(v.t, json.Unmarshal([]byte(v.gets(200, "GET /api/sandboxes").body), &operator))
	var got []string
	for _, s := range all {
		got = append(got, s.Name)
	}
	if !slices.Equal(got, want) || len(operator.Sandboxes) != len(want) {
		v.t.Errorf("sees %v and %v, want %v", got, operator, want)
	}
}

func (v visitor) isNoAdministrator() {
	v.t.Helper()
	for _, line := range []string{"GET /tokens", "POST /tokens", "DELETE /tokens/x", "POST /shutdown", "GET /metrics", "GET /ctl",
		"POST /ctl gc", "POST /ctl check", "POST /ctl rm hidden", "POST /ctl create other", "POST /sandboxes", `POST /sandboxes {"name":"other"}`} {
		v.gets(403, line, "EPERM")
	}
}

func testNamedToken(t *testing.T, s site) {
	v := s.holder(t, token.Rights{Sandboxes: []string{"mine", "spare"}})
	v.lists("mine")
	v.cannotReach(s, 403, "hidden", "users-fork", s.sandbox(t, "hidden").ID())
	v.isNoAdministrator()
	v.gets(200, "GET /sandboxes/"+s.sandbox(t, "mine").ID())
	v.gets(200, `POST /api/sandbox/exec {"command":"hostname"}`, `"mine\n"`)
	v.gets(403, "POST /sandboxes/mine/forks")
	v.gets(403, "POST /sandboxes/mine/ctl fork other")
	v.gets(404, "GET /sandboxes/spare")
	v.gets(200, "POST /sandboxes/mine/ctl fork spare")
	v.gets(200, "GET /sandboxes/mine/snapshots?ref=spare@main", "fork spare from mine")
	v.gets(200, "POST /ctl rm spare")
}

func testGuestSeesOnlyItself(t *testing.T, s site) {
	v, id := s.guest(t, "mine"), s.sandbox(t, "mine").ID()
	v.header = s.holder(t, token.Rights{}).header // even an unlimited token adds nothing
	v.header.Set(wire.SandboxHeader, s.sandbox(t, "hidden").ID())
	if got := v.gets(200, "GET /sandboxes/self", id).header.Get(wire.SandboxHeader); got != id {
		t.Errorf("the header is %q, want %s", got, id)
	}
	v.lists("mine")
	v.cannotReach(s, 404, "hidden", "users-fork", s.sandbox(t, "hidden").ID())
	v.isNoAdministrator()
	v.gets(403, "POST /sandboxes/self/ctl set autocommit on")
	v.gets(409, `POST /sandboxes/self/forks {"name":"hidden"}`, "not available")

	user := s.holder(t, token.Rights{})
	user.header.Set(wire.SandboxHeader, id)
	user.gets(404, "GET /sandboxes/self")
	user.lists("hidden", "mine", "users-fork")
}

func testGuestForks(t *testing.T, s site) {
	parent := s.guest(t, "mine")
	parent.gets(200, "POST /sandboxes/self/ctl fork child")
	child := s.guest(t, "child")
	child.lists("child")
	child.gets(404, "GET /sandboxes/mine")

	// The family has room for one more, however many ask at once.
	var racers sync.WaitGroup
	statuses := make([]int, 4)
	for i := range statuses {
		racers.Go(func() { statuses[i] = child.call("POST /sandboxes/self/forks").status })
	}
	racers.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{201, 429, 429, 429}) {
		t.Fatalf("got %v", statuses)
	}
	grandchild := s.Host.List()[0].Name() // a generated name comes first
	parent.lists(grandchild, "child", "mine")
	parent.gets(429, "POST /sandboxes/self/ctl fork more", "limits.guest_forks")
	parent.gets(200, "GET /sandboxes/self/snapshots/child@HEAD", "fork child from mine")
	parent.gets(200, `POST /sandboxes/`+grandchild+`/exec {"command":["hostname"]}`, grandchild)
	parent.gets(200, "DELETE /sandboxes/child", grandchild)
	parent.lists("mine")
}

func testGuestHistoryQuota(t *testing.T, s site) {
	v := s.guest(t, "mine")
	v.gets(201, `POST /sandboxes/self/snapshots {"message":"second"}`, "second")
	v.gets(200, "POST /sandboxes/self/ctl commit third")
	v.gets(429, "POST /sandboxes/self/snapshots", "limits.guest_commits")
	v.gets(429, "POST /sandboxes/self/ctl commit")
	v.gets(200, "POST /sandboxes/self/ctl fork twin")
	for _, line := range []string{"self/ctl checkout twin@HEAD", "self/ctl branch b twin@HEAD", `self/branch {"target":"twin@HEAD"}`,
		`self/branches {"name":"b","ref":"twin@HEAD"}`, "twin/forks", "self/ctl merge twin /"} {
		v.gets(429, "POST /sandboxes/"+line, "limits.guest_commits")
	}
	v.gets(200, "DELETE /sandboxes/twin")
	v.gets(429, "POST /sandboxes/self/ctl branch a\nbranch b\nbranch c", "branch c")
	v.gets(429, `POST /sandboxes/self/branches {"name":"c"}`)
	v.gets(200, "POST /sandboxes/self/ctl branch -d a\ndrop HEAD~1")
}

func testGuestSkipsBacklog(t *testing.T, s site) {
	v := s.guest(t, "mine")
	<-s.sandbox(t, "mine").Backlog.AddScript(func(context.Context) { v.gets(200, "GET /sandboxes/self/branches") })
}

func testGuestConnections(t *testing.T, s site) {
	// open sends an unfinished request, and so returns once it is being served.
	open := func() (net.Conn, <-chan struct{}, error) {
		near, far := net.Pipe()
		t.Cleanup(func() { _ = near.Close() })
		served := make(chan struct{})
		go func() {
			defer close(served)
			s.ServeGuest(far, s.sandbox(t, "hidden"))
		}()
		_, err := io.WriteString(near, "GET /")
		return near, served, err
	}
	first, served, err := open()
	for range maxGuestConns - 1 {
		must(t, err)
		_, _, err = open()
	}
	must(t, err)
	if _, _, err := open(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("one connection too many got %v", err)
	}
	s.guest(t, "mine").gets(200, "GET /health")
	must(t, first.Close())
	<-served
	s.guest(t, "hidden").gets(200, "GET /health")
}

func testGuestSockets(t *testing.T, s site) {
	v := s.guest(t, "users-fork")
	for open := 0; open <= maxGuestSockets; open++ {
		socket, response, err := websocket.Dial(t.Context(), v.url+"/sandboxes/self/exec/ws", &websocket.DialOptions{HTTPClient: v.client}) //nolint:bodyclose // the socket owns it
		if open < maxGuestSockets {
			must(t, err)
			defer func() { _ = socket.CloseNow() }()
		} else if response == nil || response.StatusCode != 429 {
			t.Errorf("one WebSocket too many got %v", err)
		}
	}
	v.gets(200, "GET /sandboxes/self/files/etc", "passwd")
}

func testRevocationEndsSockets(t *testing.T, s site) {
	made, secret, err := s.Tokens.Create("", token.Rights{})
	must(t, err)
	options := &websocket.DialOptions{HTTPHeader: s.bearer(t, secret).header}
	socket, _, err := websocket.Dial(t.Context(), s.url+"/sandboxes/mine/exec/ws", options) //nolint:bodyclose // the socket owns it
	must(t, err)
	defer func() { _ = socket.CloseNow() }()
	must(t, socket.Write(t.Context(), websocket.MessageBinary, wire.FrameStart.With([]byte(`{"command":"echo up; cat"}`))))
	_, _, err = socket.Read(t.Context())
	must(t, err)
	must(t, s.Tokens.Revoke(made.ID))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for err == nil {
		_, _, err = socket.Read(ctx)
	}
	if ctx.Err() != nil {
		t.Error("the socket outlived its token")
	}
}
