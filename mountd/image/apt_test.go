package image

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
)

// serveUnsigned is a mirror, or a proxy for one, whose release nobody signed.
func serveUnsigned(t *testing.T) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch path.Base(r.URL.Path) {
		case "Release":
			fmt.Fprint(w, "Codename: bookworm\nArchitectures: amd64\nComponents: main\n")
		case "Packages":
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func setHostAptConfig(t *testing.T, text string) {
	config := filepath.Join(t.TempDir(), "apt.conf")
	check(t, os.WriteFile(config, []byte(text), 0o644))
	t.Setenv("APT_CONFIG", config)
	t.Setenv("no_proxy", "")
}

func TestUnsignedMirrorIsRefusedEvenIfTheHostWouldTakeIt(t *testing.T) {
	mirror, _ := serveUnsigned(t)
	t.Setenv("HARNESS_MIRROR", mirror+"/debian")
	setHostAptConfig(t, `Acquire::http::Proxy::127.0.0.1 "DIRECT"; Acquire::AllowInsecureRepositories "true";`)
	_, err := Cache{Dir: t.TempDir()}.Image(t.Context(), "busybox")
	wantError(t, err, syscall.EIO, "not signed", "HARNESS_MIRROR")
}

func TestHostProxyIsUsedAndItsHooksAreNot(t *testing.T) {
	mirror, direct := serveUnsigned(t)
	proxy, proxied := serveUnsigned(t)
	hooked := t.TempDir()
	t.Setenv("HARNESS_MIRROR", mirror+"/debian")
	setHostAptConfig(t, fmt.Sprintf(`Acquire::http::Proxy::127.0.0.1 %q; APT::Update::Pre-Invoke { "touch %s/ran"; };`, proxy, hooked))
	_, err := Cache{Dir: t.TempDir()}.Image(t.Context(), "busybox")
	wantError(t, err, syscall.EIO)
	if direct.Load() != 0 || proxied.Load() == 0 {
		t.Errorf("%d requests went to the mirror and %d to the proxy", direct.Load(), proxied.Load())
	}
	wantFiles(t, hooked)
}

func TestMirrorMustBeOneURL(t *testing.T) {
	for _, bad := range []string{"mirror.example/debian", "http://mirror.example/debian sid", "http://mirror.example\ndeb"} {
		_, err := chooseMirror(bad)
		wantError(t, err, syscall.EINVAL, "HARNESS_MIRROR")
	}
}
