package client

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/wire"
)

func TestARefusalByAnOlderDaemonSaysWhatToDo(t *testing.T) {
	for _, test := range []struct {
		status int
		kind   syscall.Errno
		said   wire.Error
		hinted bool
	}{
		{400, syscall.EINVAL, wire.Error{Code: "EINVAL", Sentence: `unknown field "from"; this route takes dry_run`}, true},
		{404, syscall.ENOENT, wire.Error{Code: "ENOENT", Sentence: `there is no route "/sandboxes/box/pause"; /openapi.json lists them`}, true},
		{405, syscall.ENOTSUP, wire.Error{Code: "ENOTSUP", Sentence: "this route takes GET, not POST"}, true},
		{404, syscall.ENOENT, wire.Error{Code: "ENOENT", Sentence: `there is no sandbox "box"; check the name, or create it`}, false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.status)
			_ = json.NewEncoder(w).Encode(test.said)
		}))
		defer server.Close()
		for home, hint := range map[string]string{"/home": "run harness shutdown", "": "upgrade and restart the daemon at " + server.URL} {
			daemon := &Client{http: server.Client(), base: server.URL, home: home}
			err := daemon.Pause(t.Context(), "box")
			if !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.said.Sentence) || strings.Contains(err.Error(), hint) != test.hinted {
				t.Errorf("%q, with the home %q: got %v", test.said.Sentence, home, err)
			}
			if _, err := daemon.ReadFile(t.Context(), "box", "/a//b", 1); test.kind == syscall.ENOENT && strings.Contains(err.Error(), hint) {
				t.Errorf("a malformed path: got %v", err)
			}
		}
	}
}
