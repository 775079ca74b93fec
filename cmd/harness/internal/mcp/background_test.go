package mcp

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/mountd/client"
	"harness/mountd/wire"
)

// serveJob stands in for a daemon whose one job has printed what is in printed.
func serveJob(printed *atomic.Value) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text := printed.Load().(string)
		if !strings.HasSuffix(r.URL.Path, "/output") {
			_ = json.NewEncoder(w).Encode(wire.Job{Name: "mcp-a", Status: "running", StdoutBytes: int64(len(text))})
			return
		}
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		end, _ := strconv.Atoi(r.FormValue("end"))
		_, _ = io.WriteString(w, text[offset:end])
	}
}

func TestWaitSkipsNothingAfterACheckout(t *testing.T) {
	var printed atomic.Value
	stub := httptest.NewServer(serveJob(&printed))
	defer stub.Close()
	daemon, err := client.Remote(stub.URL, "", "")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Config: Config{Daemon: daemon}}
	for _, step := range []struct{ printed, want string }{
		{"start\n", "start\n"},
		{"start\nfailed\n\xc3", "failed\n"},
		{"start\nfailed\né", "é"},
		{"start\nfailed\né", ""},
		{"start\npassed\nand went on\n", "start\npassed\nand went on\n"},
		{"start\n", "start\n"},
	} {
		printed.Store(step.printed)
		answer, err := s.follow(t.Context(), jobPlace{"box", "mcp-a"}, 0)
		if err != nil {
			t.Fatal(err)
		}
		if _, got, _ := strings.Cut(answer[0].(*sdk.TextContent).Text, "stdout:\n"); got != step.want {
			t.Errorf("of %q it gave %q, want %q", step.printed, got, step.want)
		}
	}
}
