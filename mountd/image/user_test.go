package image

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	reference "github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestAnEntryFromBeforeLearnsItsUser(t *testing.T) {
	var offline atomic.Bool
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if offline.Load() {
			http.NotFound(w, r)
		} else {
			images.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	name := strings.TrimPrefix(server.URL, "http://") + "/app:1"
	publish := func(user string) {
		ref, err := reference.ParseReference(name)
		check(t, err)
		check(t, remote.Write(ref, ociImage(t, "amd64", v1.Config{User: user}, []member{regular("file", "")})))
	}
	var said strings.Builder
	c := Cache{Dir: t.TempDir(), Progress: &said}
	want := func(when, user string) Image {
		t.Helper()
		img, err := c.Image(t.Context(), name)
		if err != nil || img.User != user {
			t.Fatalf("%s, the user is %q, want %q (%v)", when, img.User, user, err)
		}
		if unknown := c.UserUnknown(name); unknown != (user == "") {
			t.Errorf("%s, UserUnknown is %v", when, unknown)
		}
		return img
	}
	publish("app:staff")
	e, err := c.importedEntry(name, want("at first", "app:staff").Digest)
	check(t, err)

	rec, err := e.read()
	check(t, err)
	rec.User = nil
	text, err := json.Marshal(rec)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(e.dir, recordName), text, 0o644))
	publish("moved-on")

	offline.Store(true)
	if want("offline", ""); !strings.Contains(said.String(), "it runs as root until") {
		t.Errorf("it said only %q", said.String())
	}
	offline.Store(false)
	want("online", "app:staff")
	offline.Store(true)
	want("offline again", "app:staff")
}

func TestAMalformedUserIsRefused(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	_, err := c.Image(t.Context(), layoutOf(t, ociImage(t, "amd64", v1.Config{User: "two\nlines"})))
	wantError(t, err, syscall.EINVAL, "USER")
}
