package gvisor_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
	"harness/vmm/gvisor"
	"harness/vmm/internal/conformance"
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

// withBackend runs a test as root. For any other user, the refusal is the test.
func withBackend(t *testing.T, config gvisor.Config, test func(*testing.T, vmm.Backend)) {
	t.Helper()
	backend, err := gvisor.New(t.Context(), config)
	switch {
	case os.Geteuid() != 0 && errors.Is(err, syscall.EPERM):
	case os.Geteuid() != 0 || err != nil:
		t.Fatalf("user %d got %v", os.Geteuid(), err)
	default:
		test(t, backend)
	}
}

func TestConformance(t *testing.T) {
	withBackend(t, gvisor.Config{Runsc: "runsc"}, conformance.RunCheckpoints)
}

func TestRestoresFromStoredMemory(t *testing.T) {
	withBackend(t, gvisor.Config{Runsc: "runsc", NoCache: true}, conformance.RunRestores)
}

func TestUnusableProgramNamesTheRemedy(t *testing.T) {
	for program, kind := range map[string]syscall.Errno{"no-such-program": syscall.ENOENT, "true": syscall.ENOEXEC} {
		if os.Geteuid() != 0 {
			t.Skip("gVisor needs root")
		}
		_, err := gvisor.New(t.Context(), gvisor.Config{Runsc: program})
		if !errors.Is(err, kind) || !strings.Contains(err.Error(), program) || !strings.Contains(err.Error(), "apt-get install") {
			t.Errorf("got %v", err)
		}
	}
}
