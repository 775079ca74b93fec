package envd_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/e2btest"
	"harness/mountd/internal/view/e2b/envd"
	"harness/mountd/wire"
)

type object = map[string]any

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(text []byte, v any) error { return json.Unmarshal(text, v) }

type message struct {
	Event struct {
		Start *struct{ PID int }
		Data  *struct{ Stdout []byte }
		End   *struct{ ExitCode int }
	}
}

// A client is an SDK's connection to one sandbox.
type client struct {
	*e2btest.Site
	t      *testing.T
	header http.Header
}

func connected(t *testing.T, site *e2btest.Site, name string) client {
	return client{site, t, site.Connect(name)}
}

func newClient(t *testing.T) client {
	site := e2btest.New(t)
	site.Create("box")
	return connected(t, site, "box")
}

// expect makes a call, and checks that its answer has some words.
func (c client) expect(words, path string, body any) {
	c.t.Helper()
	header := c.header.Clone()
	header.Set("Content-Type", "application/json")
	if _, text := c.Request(header, "POST", path, body); !strings.Contains(string(text), words) {
		c.t.Errorf("%s: got %s, want %s", path, text, words)
	}
}

type stream = connect.ServerStreamForClient[message]

// open returns a process's stream, and its PID unless the call was refused.
func (c client) open(ctx context.Context, method string, body object) (*stream, int) {
	c.t.Helper()
	request := connect.NewRequest(&body)
	maps.Copy(request.Header(), c.header)
	s, err := connect.NewClient[object, message](http.DefaultClient, c.URL+"/process.Process/"+method, connect.WithCodec(jsonCodec{})).CallServerStream(ctx, request)
	c.Must(err)
	c.t.Cleanup(func() { _ = s.Close() })
	if !s.Receive() {
		return s, 0
	}
	return s, s.Msg().Event.Start.PID
}

func script(text, tag string) object {
	return object{"process": object{"cmd": "sh", "args": []string{"-c", text}}, "tag": tag}
}

// rest returns what a process goes on to print, and its exit code if it gets one.
func rest(s *stream) (printed string, code int) {
	for code = -2; s.Receive(); {
		if event := s.Msg().Event; event.Data != nil {
			printed += string(event.Data.Stdout)
		} else if event.End != nil {
			code = event.End.ExitCode
		}
	}
	return printed, code
}

func (c client) asOwner(request ops.Request) {
	c.t.Helper()
	_, err := c.Ops.Do(c.t.Context(), ops.Owner(), request)
	c.Must(err)
}

func TestAProcessIsFoundAgainAfterAPauseAndInAFork(t *testing.T) {
	c := newClient(t)
	first, pid := c.open(t.Context(), "Start", script("cat", "mine"))
	c.Must(first.Close())
	box := ops.On{Sandbox: "box"}
	c.asOwner(ops.Pause{On: box})
	c.asOwner(ops.Resume{On: box})
	c.asOwner(ops.Fork{On: box, Fork: wire.Fork{Name: "copy"}})
	for name, process := range map[string]object{"box": {"pid": pid}, "copy": {"tag": "mine"}} {
		c := connected(t, c.Site, name)
		c.expect(`"args":["-c","cat"]`, "/process.Process/List", object{})
		again, found := c.open(t.Context(), "Connect", object{"process": process})
		c.expect("{}", "/process.Process/SendInput", object{"process": process, "input": object{"stdin": []byte(name)}})
		c.expect("{}", "/process.Process/CloseStdin", object{"process": process})
		if printed, code := rest(again); found != pid || pid == 0 || printed != name || code != 0 {
			t.Errorf("%s: process %d of %d printed %q and ended with %d, %v", name, found, pid, printed, code, again.Err())
		}
		late, _ := c.open(t.Context(), "Connect", object{"process": process})
		if printed, code := rest(late); printed != "" || code != 0 {
			t.Errorf("%s: a late client got %q and %d, %v", name, printed, code, late.Err())
		}
		c.expect("not_found", "/process.Process/SendSignal", object{"process": process, "signal": 9})
	}
}

func TestATimeoutEndsAProcessWhoseClientLeft(t *testing.T) {
	c := newClient(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	first, pid := c.open(ctx, "Start", script("sleep 600", ""))
	c.Must(first.Close())
	again, _ := c.open(t.Context(), "Connect", object{"process": object{"pid": pid}})
	if rest(again); connect.CodeOf(again.Err()) != connect.CodeDeadlineExceeded {
		t.Errorf("got %v", again.Err())
	}
}

func TestAStreamSaysThatItsSandboxIsGone(t *testing.T) {
	c := newClient(t)
	s, _ := c.open(t.Context(), "Start", script("sleep 600", ""))
	c.asOwner(ops.Remove{On: ops.On{Sandbox: "box"}})
	if _, code := rest(s); code != -2 || connect.CodeOf(s.Err()) != connect.CodeUnavailable {
		t.Errorf("got the code %d and %v", code, s.Err())
	}
}

func TestInputThatIsNotReadHoldsUpNoKill(t *testing.T) {
	c := newClient(t)
	s, pid := c.open(t.Context(), "Start", script("sleep 600", ""))
	process := object{"pid": pid}
	hasty := client{c.Site, t, c.header.Clone()}
	hasty.header.Set("Connect-Timeout-Ms", "100")
	for range 2 {
		hasty.expect("deadline_exceeded", "/process.Process/SendInput", object{"process": process, "input": object{"stdin": make([]byte, 2<<20)}})
	}
	c.expect("{}", "/process.Process/SendSignal", object{"process": process, "signal": "SIGNAL_SIGKILL"})
	if _, code := rest(s); code != -1 {
		t.Errorf("got the code %d and %v", code, s.Err())
	}
}

func TestAReadOnlyKeyRunsAndWritesNothing(t *testing.T) {
	c := newClient(t)
	_, pid := c.open(t.Context(), "Start", script("cat", ""))
	// The listener gives such a key no access token, so this one does without.
	config := call.Config{Ops: c.Ops, Host: c.Host, Upload: 1 << 20}
	handler := envd.New(config)
	box, err := c.Host.Find("box")
	c.Must(err)
	open := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := call.New(config, w, r)
		request.Caller, request.Sandbox = ops.Holder("t", token.Rights{ReadOnly: true}), box
		handler.ServeHTTP(request.W, request.R)
	}))
	defer open.Close()
	c.URL = open.URL
	body := object{"process": object{"pid": pid, "cmd": "true"}, "signal": 9, "path": "a", "source": "a", "destination": "b"}
	for _, method := range []string{"Start", "Connect"} {
		if s, _ := c.open(t.Context(), method, body); connect.CodeOf(s.Err()) != connect.CodePermissionDenied {
			t.Errorf("%s: %v", method, s.Err())
		}
	}
	for method := range strings.FieldsSeq("List Update SendInput CloseStdin SendSignal") {
		c.expect("permission_denied", "/process.Process/"+method, body)
	}
	for method := range strings.FieldsSeq("MakeDir Move Remove CreateWatcher GetWatcherEvents RemoveWatcher") {
		c.expect("permission_denied", "/filesystem.Filesystem/"+method, body)
	}
	c.expect(`"code":403`, "/files?path=a", "text")
}

func TestBadRequestsAreNamed(t *testing.T) {
	c := newClient(t)
	_, pid := c.open(t.Context(), "Start", object{"process": object{"cmd": "sleep", "args": []string{"600"}}, "stdin": false})
	body := object{"process": object{"pid": pid}, "signal": 2, "input": object{"stdin": "eA=="}, "pty": object{"size": object{"cols": 1, "rows": 1}}}
	c.expect("takes no input", "/process.Process/SendInput", body)
	c.expect("has no terminal", "/process.Process/Update", body)
	c.expect("signals other than", "/process.Process/SendSignal", body)
	c.expect("invalid_argument", "/process.Process/SendSignal", "text")
	c.expect("POST /files/compose", "/files/compose", body)
	c.expect("name the file", "/files", "text")
	c.expect("there is no watcher", "/filesystem.Filesystem/GetWatcherEvents", object{"watcherId": "x"})
	c.header.Set("Content-Encoding", "gzip")
	c.expect("is not gzip", "/files?path=a", "more than ten bytes")
}
