package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestJobCommandsAsPeopleTypeThem(t *testing.T) {
	t.Setenv("HARNESS_HOME", t.TempDir())
	t.Setenv("HARNESS_SANDBOX", "box")
	t.Setenv("HARNESS_TOKEN", "token")
	for line, want := range map[string]string{
		"jobs w":              "GET /sandboxes/w/jobs",
		"prune w":             "POST /sandboxes/w/prune",
		"job kill -9 j":       `/sandboxes/box/jobs/j/kill {"signal":"-9"}`,
		"job kill j -KILL":    `/sandboxes/box/jobs/j/kill {"signal":"-KILL"}`,
		"job kill -s w j":     "/sandboxes/w/jobs/j/kill {}",
		"job kill -9":         "the job is missing",
		"job kill --nine j":   "unknown option --nine",
		"job start j echo hi": "quote the script",
		"job start j ls -l":   "quote the script",
		"job ls":              "use harness jobs",
		"job wait j":          "interrupted; job j",
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		// It refuses each request with its own words, and a wait is interrupted.
		daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/wait") {
				interrupt()
				<-r.Context().Done()
				return
			}
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(w, `{"code":"EINVAL","error":%q}`, r.Method+" "+r.URL.Path+" "+string(body))
		}))
		t.Setenv("HARNESS_URL", daemon.URL)
		if err := newApp().RunContext(ctx, strings.Fields("harness "+line)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q in it", line, err, want)
		}
		daemon.Close()
		interrupt()
	}
}
