package firecracker

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/vmm"
)

const (
	patience    = 10 * time.Minute
	smallMemory = 256 << 20
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

// An exchange is one connection to the VMM, byte for byte.
type exchange struct {
	Socket   string `json:"socket"`
	Sent     string `json:"sent"`
	Received string `json:"received"`
}

// A stage is where a scenario plays: on the real VMM, or on its recording.
type stage struct {
	backend *backend
	kernel  vmm.Kernel
	newSpec func() vmm.Spec
	// carry gives the next machine the files of a captured one.
	carry func(from, to vmm.Spec, capture vmm.Capture)
}

// scenarios are recorded in testdata/NAME.json.
func scenarios() map[string]func(*testing.T, stage) {
	return map[string]func(*testing.T, stage){
		"capture-and-restore": captureAndRestore,
		"failed-capture":      failedCapture,
		"refusals":            refusals,
	}
}

func captureAndRestore(t *testing.T, s stage) {
	spec := s.newSpec()
	m := s.boot(t, spec)
	link := dial(t, m)
	first := capture(t, m)
	if _, err := link.Write([]byte{0}); !errors.Is(err, net.ErrClosed) || !first.LinkLost {
		t.Fatalf("after a capture, LinkLost is %v and writing to the link gives %v", first.LinkLost, err)
	}
	check(t, m.Resume(t.Context()))
	dial(t, m)

	second := capture(t, m)
	if !covers(second.Changed, first.Changed) {
		t.Fatal("a capture left out pages of the one before, which was never stored")
	}
	next := s.newSpec()
	s.carry(spec, next, second)
	check(t, m.Stored())
	if left := spec.Sink.Written(); len(left) > 0 {
		t.Fatalf("the sink still holds %v", left)
	}
	m.Kill()

	m, err := s.backend.Restore(t.Context(), next, second.State)
	check(t, err)
	defer m.Kill()
	dial(t, m)
	capture(t, m)
	check(t, m.Resume(t.Context()))
	dial(t, m)
}

func failedCapture(t *testing.T, s stage) {
	spec := s.newSpec()
	m := s.boot(t, spec)
	dial(t, m)
	obstacle := filepath.Join(spec.Dir, stateFile)
	check(t, os.Mkdir(obstacle, 0o700))
	failed, err := m.Capture(t.Context())
	wantError(t, err, "PUT /snapshot/create: ", "Is a directory")
	if !failed.LinkLost {
		t.Error("the lost link was not reported")
	}
	check(t, m.Resume(t.Context()))
	dial(t, m)

	check(t, os.Remove(obstacle))
	if !covers(capture(t, m).Changed, []vmm.Extent{{Length: spec.MemorySize}}) {
		t.Fatal("the capture after a failed one trusted the dirty log")
	}
	check(t, m.Stored())
	check(t, m.Resume(t.Context()))
	dial(t, m)
	if covers(capture(t, m).Changed, []vmm.Extent{{Length: spec.MemorySize}}) {
		t.Fatal("captures stayed full")
	}
}

func refusals(t *testing.T, s stage) {
	_, err := s.backend.Boot(t.Context(), s.newSpec(), vmm.Kernel{Image: s.kernel.Initrd, Initrd: s.kernel.Initrd})
	wantError(t, err, "PUT /actions: ", "kernel")
	_, err = s.backend.Restore(t.Context(), s.newSpec(), []byte("not a snapshot"))
	wantError(t, err, "PUT /snapshot/load: ", "state")
}

func (s stage) boot(t testing.TB, spec vmm.Spec) vmm.Machine {
	t.Helper()
	m, err := s.backend.Boot(t.Context(), spec, s.kernel)
	check(t, err)
	t.Cleanup(m.Kill)
	return m
}

func dial(t *testing.T, m vmm.Machine) net.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		conn, err := m.Dial(ctx)
		if !errors.Is(err, syscall.ECONNREFUSED) || t.Failed() {
			check(t, err)
			return conn
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func capture(t testing.TB, m vmm.Machine) vmm.Capture {
	t.Helper()
	c, err := m.Capture(t.Context())
	check(t, err)
	if len(c.State) == 0 || len(c.Changed) == 0 {
		t.Fatalf("captured %d bytes of state and %d extents", len(c.State), len(c.Changed))
	}
	return c
}

// covers reports whether sorted, merged extents contain all of inner.
func covers(outer, inner []vmm.Extent) bool {
	for _, in := range inner {
		for len(outer) > 0 && outer[0].Offset+outer[0].Length < in.Offset+in.Length {
			outer = outer[1:]
		}
		if len(outer) == 0 || outer[0].Offset > in.Offset {
			return false
		}
	}
	return true
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want one that says %q", err, phrase)
		}
	}
}
