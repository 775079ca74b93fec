package backend

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"harness/mountd/image"
	"harness/vmm"
)

// A madeUpHost has binaries that hold only their version, and boots that end as it is told.
type madeUpHost struct {
	kvm        error
	unassisted bool
	loaded     bool
	root       bool
	outcomes   map[kind]error

	mu     sync.Mutex
	boots  []kind
	limits []time.Duration
}

type madeUpBackend struct {
	vmm.Backend
	platform vmm.Platform
}

func (b madeUpBackend) Platform() vmm.Platform { return b.platform }

func (h *madeUpHost) openKVM() error              { return h.kvm }
func (h *madeUpHost) assistsVirtualization() bool { return !h.unassisted }
func (h *madeUpHost) mayMount() bool              { return h.root }
func (h *madeUpHost) busy() bool                  { return h.loaded }

func (h *madeUpHost) open(_ context.Context, k kind, binary string) (vmm.Backend, error) {
	content, err := os.ReadFile(binary)
	if strings.HasPrefix(string(content), "faulty") {
		err = os.ErrInvalid
	}
	return madeUpBackend{platform: vmm.Platform{VMM: k.name, Accel: k.accel, Version: string(content)}}, err
}

func (h *madeUpHost) try(_ context.Context, b vmm.Backend, limit time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	k := kindOf(b)
	h.boots, h.limits = append(h.boots, k), append(h.limits, limit)
	return h.outcomes[k]
}

func kindOf(b vmm.Backend) kind { return kind{b.Platform().VMM, b.Platform().Accel} }

func onFirecracker() kind { return kinds()[0] }
func onKVM() kind         { return kinds()[1] }
func emulated() kind      { return kinds()[2] }

func silentKVM() map[kind]error {
	return map[kind]error{onFirecracker(): context.DeadlineExceeded, onKVM(): context.DeadlineExceeded}
}

// A world is a home, a cache and a PATH with QEMU on it.
type world struct {
	*madeUpHost
	opts Options
	path string
}

func newWorld(t *testing.T) *world {
	w := &world{
		madeUpHost: &madeUpHost{},
		// Nothing listens on port 0, so a stray download goes nowhere.
		opts: Options{Home: t.TempDir(), Cache: image.Cache{Dir: t.TempDir()}, Settings: map[string]string{"firecracker_releases": "http://127.0.0.1:0", "runsc_releases": "http://127.0.0.1:0"}},
		path: t.TempDir(),
	}
	t.Setenv("PATH", w.path)
	w.put(t, "qemu-system-x86_64", "7.2.0")
	return w
}

func (w *world) put(t *testing.T, name, version string) string {
	return writeBinary(t, filepath.Join(w.path, name), version)
}

func writeBinary(t *testing.T, path, version string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(version), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// chooser is what a new process would get.
func (w *world) chooser() *Chooser {
	c := New(w.opts)
	c.host = w.madeUpHost
	return c
}

func (w *world) choose(t *testing.T, name string) kind {
	t.Helper()
	b, err := w.chooser().Backend(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return kindOf(b)
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one that says %q", err, words)
	}
}
