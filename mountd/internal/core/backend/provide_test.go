package backend

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// listen collects what the world's choosers tell the user.
func (w *world) listen() *strings.Builder {
	var said strings.Builder
	w.opts.Cache.Progress = &said
	return &said
}

func TestTheFirstSandboxesShareOneDownload(t *testing.T) {
	w := newWorld(t)
	requests, said := w.serve(t, publish(t, releaseBinary, pinnedVersion)), w.listen()
	c := w.chooser()
	var creates sync.WaitGroup
	for range 4 {
		creates.Go(func() { c.Provide(t.Context(), "") })
	}
	creates.Wait()
	if got := w.choose(t, ""); got != onFirecracker() || requests.Load() != 2 || strings.Count(said.String(), "Downloading Firecracker") != 1 {
		t.Fatalf("chose %v after %d requests, saying %q", got, requests.Load(), said)
	}
}

func TestAFailedDownloadLeavesQEMUAndIsNotSoonRepeated(t *testing.T) {
	w := newWorld(t)
	requests, said := w.serve(t, nil), w.listen()
	for range 3 {
		w.chooser().Provide(t.Context(), "")
	}
	if got := w.choose(t, ""); got != onKVM() || requests.Load() != 1 || strings.Count(said.String(), "going on without Firecracker") != 1 {
		t.Fatalf("chose %v after %d requests, saying %q", got, requests.Load(), said)
	}

	wantError(t, w.chooser().Install(t.Context(), nil), "404")
	if err := remember(w.chooser().failedDownloadPath(onFirecracker().driver()), verdict{Failure: "404", Until: time.Now()}); err != nil {
		t.Fatal(err)
	}
	w.chooser().Provide(t.Context(), "")
	if requests.Load() != 3 {
		t.Errorf("setup and the next day brought the requests to %d, want 3", requests.Load())
	}

	w.serve(t, publish(t, releaseBinary, pinnedVersion))
	w.chooser().Provide(t.Context(), "")
	if got := w.choose(t, ""); got != onFirecracker() {
		t.Errorf("with a new mirror, chose %v", got)
	}
}

func TestADownloadThatIsCutShortIsNoFailure(t *testing.T) {
	w := newWorld(t)
	ctx, shutDown := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		shutDown()
		<-r.Context().Done()
	}))
	defer server.Close()
	w.opts.Settings["firecracker_releases"] = server.URL
	c := w.chooser()
	c.Provide(ctx, "")
	if ctx.Err() == nil || !c.worthDownloading(t.Context(), onFirecracker()) {
		t.Error("the next daemon would not download")
	}
}

func TestWhatASandboxDownloads(t *testing.T) {
	for _, c := range []struct {
		title, name string
		arrange     func(*testing.T, *world)
		downloads   bool
	}{
		{"by name", "firecracker", func(*testing.T, *world) {}, true},
		{"QEMU boots but can't restore", "", func(_ *testing.T, w *world) {
			w.outcomes = map[kind]error{onKVM(): lateError{"restore", context.DeadlineExceeded}}
		}, true},
		{"qemu by name", "qemu", func(*testing.T, *world) {}, false},
		{"a container", "container", func(*testing.T, *world) {}, false},
		{"a wrong name", "xen", func(*testing.T, *world) {}, false},
		{"no KVM", "", func(_ *testing.T, w *world) { w.kvm = syscall.ENODEV }, false},
		{"KVM boots nothing", "", func(_ *testing.T, w *world) { w.outcomes = silentKVM() }, false},
		{"no help from the CPU", "", func(_ *testing.T, w *world) {
			w.unassisted, w.outcomes = true, map[kind]error{onKVM(): errors.New("a crash")}
		}, false},
		{"on PATH", "", func(t *testing.T, w *world) { w.put(t, "firecracker", "1.17.0") }, false},
		{"configured", "", func(_ *testing.T, w *world) { w.opts.Settings["firecracker"] = "/absent" }, false},
	} {
		t.Run(c.title, func(t *testing.T) {
			w := newWorld(t)
			requests, said := w.serve(t, publish(t, releaseBinary, pinnedVersion)), w.listen()
			c.arrange(t, w)
			w.chooser().Provide(t.Context(), c.name)
			if (requests.Load() > 0) != c.downloads || (said.Len() > 0) != c.downloads {
				t.Errorf("made %d requests, saying %q", requests.Load(), said)
			}
		})
	}
}

// The rig forbids it, for every test that can start a daemon.
func TestTestsMayNotUseTheOfficialSite(t *testing.T) {
	w := newWorld(t)
	d := onFirecracker().driver()
	if !w.chooser().mayDownload(d) {
		t.Error("a mirror is forbidden too")
	}
	clear(w.opts.Settings)
	if w.chooser().mayDownload(d) {
		t.Errorf("%s does not forbid it, or is not set", NoDownload)
	}
}
