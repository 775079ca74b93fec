package api

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/client"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
)

// someValue is what to give a client's method that need only send its request.
func someValue(t *testing.T, of reflect.Type) reflect.Value {
	for _, value := range []any{t.Context(), "x", 1, int64(1), strings.NewReader(""), io.Discard,
		client.Copy{Sandbox: "x", HostPath: t.TempDir()}, wire.Build{Dir: t.TempDir(), File: os.DevNull},
		httptest.NewRequest(http.MethodGet, "/x", nil)} {
		if reflect.TypeOf(value).AssignableTo(of) {
			return reflect.ValueOf(value)
		}
	}
	return reflect.Zero(of)
}

func TestEachClientMethodCallsTheRouteOfItsOperation(t *testing.T) {
	mux, reached := http.NewServeMux(), make(chan route, 1)
	for _, r := range routes() {
		mux.HandleFunc(r.pattern, func(w http.ResponseWriter, _ *http.Request) {
			reached <- r
			w.WriteHeader(http.StatusTeapot)
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	daemon, err := client.Remote(server.URL, "", "")
	must(t, err)
	for _, operation := range ops.Operations() {
		method := reflect.ValueOf(daemon).MethodByName(operation.Name)
		if !method.IsValid() {
			continue // the test of all views says whether it should be there
		}
		var args []reflect.Value
		for of := range method.Type().Ins() {
			args = append(args, someValue(t, of))
		}
		if method.Type().IsVariadic() {
			args = args[:len(args)-1]
		}
		method.Call(args)
		select {
		case r := <-reached:
			if reflect.TypeOf(r.operation) != reflect.TypeOf(operation.Request) {
				t.Errorf("%s calls %s, which is for %T", operation.Name, r.pattern, r.operation)
			}
		default:
			t.Errorf("%s calls no route", operation.Name)
		}
	}
}

// A route whose wildcard or parameter is named for no field of its request would ignore it.
func TestEveryArgumentOfARouteHasItsField(t *testing.T) {
	for _, r := range routes() {
		if r.operation == nil || strings.Contains(r.pattern, "/port/") {
			continue
		}
		var fields []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(r.operation)) {
			name, _ := jsonName(field)
			fields = append(fields, name)
		}
		if _, isBuild := r.operation.(ops.Build); isBuild {
			fields = append(fields, wire.BuildKeys()...) // they go in its Keys
		}
		arguments := slices.Clone(r.query)
		for _, wildcard := range regexp.MustCompile(`\{(\w+)`).FindAllStringSubmatch(r.pattern, -1) {
			arguments = append(arguments, parameter{name: wildcard[1]})
		}
		for _, argument := range arguments {
			if !slices.Contains(fields, argument.name) && (argument.name != "id" || !r.onSandbox()) {
				t.Errorf("%s: %T has no field %s", r.pattern, r.operation, argument.name)
			}
		}
	}
}

// newClient serves a daemon whose machines are in this process, and makes the sandbox "box".
func newClient(t *testing.T) *client.Client {
	env := opstest.New(t, ops.Limits{})
	server := New(Config{Ops: env.Ops, Host: env.Host, Agents: env.Features.Agents, Tokens: env.Tokens, Metrics: NewMetrics()})
	t.Cleanup(func() { must(t, server.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go server.ServeLocal(listener)
	daemon, err := client.Remote("http://"+listener.Addr().String(), "", "")
	must(t, err)
	_, err = daemon.Create(t.Context(), opstest.Small("box"))
	must(t, err)
	return daemon
}

func TestAJobFromItsMakingToItsRemoval(t *testing.T) {
	daemon, ctx := newClient(t), t.Context()
	for name, want := range map[string]struct {
		script, stdout, status string
		code                   int
	}{"fails": {"cat; exit 3", "given", "exit 3", 3}, "killed": {"sleep 1000", "", "signal 9", 137}} {
		made, err := daemon.MakeJob(ctx, "box", wire.NewJob{Name: name, Command: want.script, Stdin: "given"})
		if err != nil || made.Status != "new" || made.ExitCode != nil {
			t.Fatalf("made %+v, %v", made, err)
		}
		_, err = daemon.StartJob(ctx, "box", name, wire.StartJob{})
		must(t, err)
		if name == "killed" {
			must(t, daemon.KillJob(ctx, "box", name, wire.KillJob{Signal: "KILL"}))
		}
		ended, err := daemon.WaitJob(ctx, "box", name)
		must(t, err)
		var stdout strings.Builder
		must(t, daemon.JobOutput(ctx, "box", name, "stdout", &stdout))
		if ended.Status != want.status || *ended.ExitCode != want.code || stdout.String() != want.stdout {
			t.Errorf("%s ended as %+v, and printed %q", name, ended, &stdout)
		}
		must(t, daemon.RemoveJob(ctx, "box", name))
	}
	if jobs, err := daemon.Jobs(ctx, "box"); len(jobs) != 0 || err != nil {
		t.Errorf("left are %+v, %v", jobs, err)
	}
	if _, err := daemon.Job(ctx, "box", "fails"); !errors.Is(err, syscall.ENOENT) {
		t.Errorf("a removed job gives %v", err)
	}
}

func TestTypedRoutesShowInTheCtl(t *testing.T) {
	daemon, ctx := newClient(t), t.Context()
	_, setErr := daemon.Set(ctx, "box", wire.Keys{"idle": {"1h"}, "net": {"a.example"}})
	must(t, setErr)
	must(t, daemon.Allow(ctx, "box", []string{"b.example"}))
	must(t, daemon.Env(ctx, "box", wire.Env{Set: []string{"A=1", "B=2"}}))
	must(t, daemon.Env(ctx, "box", wire.Env{Unset: []string{"A"}}))
	_, err := daemon.MakeBranch(ctx, "box", wire.NewBranch{Name: "fix/a.b"})
	must(t, err)
	must(t, daemon.DeleteBranch(ctx, "box", "fix/a.b"))
	must(t, daemon.Pause(ctx, "box"))
	text, err := daemon.Describe(ctx, "box")
	must(t, err)
	for _, part := range []string{"\nstate paused\n", "\nidle 1h\n", "a.example", "b.example", "\nenv B=2\n"} {
		if !strings.Contains(text, part) || strings.Contains(text, "A=1") {
			t.Errorf("want %q, and no A=1, in:\n%s", part, text)
		}
	}
}
