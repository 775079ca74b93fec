package api

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"testing"
	"testing/synctest"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// A bubble is a site whose machines are in-process, whose connections are pipes
// and whose clock is synctest's. So a test knows when a request has had to wait.
type bubble struct {
	site
	t     *testing.T
	env   *coretest.Env
	admin visitor
}

func inBubble(t *testing.T, limits sandbox.Limits, test func(*testing.T, bubble)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var features *feature.Set
		t.Cleanup(func() { must(t, features.Close()) })
		env := coretest.New(t, coretest.Options{Limits: limits, Extensions: func(host *sandbox.Host) []sandbox.Extension {
			var err error
			features, err = feature.Open(host, feature.Config{Net: egress.Policy{Mode: egress.None}})
			must(t, err)
			return features.Extensions()
		}})
		server := newServer(t, env.Host, features, Limits{Rate: 1e6})
		dial := func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go server.ServeNetwork(&soleListener{ctx: server.ctx, conn: far})
			return near, nil
		}
		s := site{server, "http://harness", &http.Client{Transport: &http.Transport{DialContext: dial}}}
		test(t, bubble{s, t, env, s.holder(t, token.Rights{})})
	})
}

func smallest(name string) string {
	return `POST /sandboxes {"name":"` + name + `","image":"busybox","memory":"128M","disk":"16M"}`
}

func (b bubble) create(names ...string) {
	b.t.Helper()
	for _, name := range names {
		b.admin.gets(201, smallest(name))
	}
	if b.t.Failed() {
		b.t.FailNow()
	}
}

func (b bubble) crash(name string) {
	b.t.Helper()
	b.env.Machine(b.sandbox(b.t, name)).Crash()
}

// shows checks a sandbox's state and status, such as "running ready".
func (b bubble) shows(name, want string) {
	b.t.Helper()
	synctest.Wait()
	if got := get[wire.Sandbox](b.admin, "/sandboxes/"+name); got.State+" "+got.Status != want || (got.Status == "error") != (got.Error != "") {
		b.t.Errorf("%s is %s %s (%s), want %s", name, got.State, got.Status, got.Error, want)
	}
}

func (b bubble) hasMachines(want int) {
	b.t.Helper()
	if synctest.Wait(); len(b.env.VMM.Machines()) != want {
		b.t.Errorf("there are %d machines, want %d", len(b.env.VMM.Machines()), want)
	}
}

func get[Body any](v visitor, path string) (body Body) {
	v.t.Helper()
	must(v.t, json.Unmarshal([]byte(v.gets(200, "GET "+path).body), &body))
	return body
}

func execIn(name, script string) string {
	return "POST /sandboxes/" + name + `/exec {"command":"` + script + `"}`
}

// begin returns when a call has been answered, or has to wait. The function
// that it returns waits for the answer, whose status is 0 if none came.
func (v visitor) begin(ctx context.Context, line string) func() answer {
	answered := make(chan answer, 1)
	go func() {
		got, err := v.try(ctx, line)
		if err != nil {
			got = answer{body: err.Error()}
		}
		answered <- got
	}()
	synctest.Wait()
	return func() answer { return <-answered }
}
