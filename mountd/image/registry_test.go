package image

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	reference "github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"
)

// startRegistry runs Debian's docker-registry on loopback, for the user ann.
func startRegistry(t *testing.T) (address string, stop func()) {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	check(t, err)
	cmd := exec.Command("docker-registry", "serve", tempFile(t, fmt.Appendf(nil,
		"version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: '127.0.0.1:0'}\nauth: {htpasswd: {realm: test, path: %q}}\n",
		t.TempDir(), tempFile(t, append([]byte("ann:"), hash...)))))
	log, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if m := listening.FindStringSubmatch(lines.Text()); m != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return m[1], stop
		}
		t.Log(lines.Text())
	}
	t.Fatal("the registry did not start")
	return "", nil
}

func wantListed(t *testing.T, c Cache, names ...string) {
	t.Helper()
	list, err := c.List()
	check(t, err)
	var got []string
	for _, l := range list {
		if got = append(got, l.Name); l.Size == 0 || l.Digest == "" || l.Made.IsZero() {
			t.Errorf("incomplete: %+v", l)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(names) {
		t.Errorf("the cache lists %q, want %q", got, names)
	}
}

func TestRegistry(t *testing.T) {
	address, stop := startRegistry(t)
	tagged, untagged := address+"/team/sample:1", address+"/team/sample"
	for _, name := range []string{tagged, untagged} {
		ref, err := reference.ParseReference(name)
		check(t, err)
		check(t, remote.WriteIndex(ref, twoPlatforms(t), remote.WithAuth(&authn.Basic{Username: "ann", Password: "secret"})))
	}
	docker := t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	check(t, os.WriteFile(docker+"/config.json", []byte("{}"), 0o600))
	c := Cache{Dir: t.TempDir()}
	_, err := c.Image(t.Context(), tagged)
	wantError(t, err, syscall.EACCES, "docker login "+address)

	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("ann:secret")))
	check(t, os.WriteFile(docker+"/config.json", []byte(login), 0o600))
	_, err = c.Image(t.Context(), untagged+":absent")
	wantError(t, err, syscall.ENOENT, "sample:absent")
	img := wantSample(t, c, tagged)
	_, err = c.Image(t.Context(), untagged)
	check(t, err)

	stop()
	pinned := untagged + "@sha256:" + img.Digest
	for _, name := range []string{tagged, untagged + ":latest", pinned} {
		if again, err := c.Image(t.Context(), name); err != nil || again.Digest != img.Digest {
			t.Errorf("offline, %s gives %v, %v", name, again, err)
		}
	}
	wantListed(t, c, untagged, tagged, pinned)

	check(t, c.Remove(t.Context(), tagged))
	check(t, c.Remove(t.Context(), pinned))
	wantError(t, c.Remove(t.Context(), tagged), syscall.ENOENT, tagged)
	wantListed(t, c, untagged)
	check(t, c.Remove(t.Context(), untagged))
	wantListed(t, c)
	wantError(t, c.WriteDisk(t.Context(), img, img.MinDisk, t.TempDir()+"/disk"), syscall.ESTALE)
}

func TestBuiltInImageIsListedAndRemoved(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	wantError(t, c.Remove(t.Context(), "busybox"), syscall.ENOENT)
	_, err := c.builtIn(t.Context(), recipe{name: "busybox", entry: "busybox", write: func(_ context.Context, _ *build, w io.Writer) error {
		_, err := w.Write(tarBytes(t, regular("file", "")))
		return err
	}})
	check(t, err)
	wantListed(t, c, "busybox")
	check(t, c.Remove(t.Context(), "busybox"))
	wantListed(t, c)
}

// A recorder stands in for the network.
type recorder struct{ asked bool }

func (r *recorder) RoundTrip(*http.Request) (*http.Response, error) {
	r.asked = true
	return &http.Response{Body: io.NopCloser(strings.NewReader(""))}, nil
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for _, c := range []struct {
		registry, url string
		allowed       bool
	}{
		{"127.0.0.2:5000", "http://127.0.0.2:5000/v2/", true},
		{"localhost:5000", "http://[::1]:5001/token", true},
		{"registry.test", "https://registry.test/v2/", true},
		{"10.0.0.1:5000", "http://10.0.0.1:5000/v2/", false},
		{"localhost.test", "http://localhost.test/v2/", false},
		{"localhost:5000", "http://registry.test/blob", false},
		{"registry.test", "http://127.0.0.1/blob", false},
	} {
		request, err := http.NewRequest(http.MethodGet, c.url, nil)
		check(t, err)
		var network recorder
		response, err := tlsOnly{c.registry, &network}.RoundTrip(request)
		if err == nil {
			response.Body.Close()
		}
		if network.asked != c.allowed || (err == nil) != c.allowed {
			t.Errorf("%s for %s: sent %v, error %v", c.url, c.registry, network.asked, err)
		}
	}
}
