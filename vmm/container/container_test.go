package container_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/rig"
	"harness/vmm"
	"harness/vmm/container"
	"harness/vmm/internal/conformance"
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

// asRoot runs a test of containers. For any other user, their refusal is the test.
func asRoot(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if os.Geteuid() == 0 {
			test(t)
		} else if _, err := container.New(t.Context(), container.Config{}); !errors.Is(err, syscall.EPERM) {
			t.Errorf("a user who is not root got %v", err)
		}
	})
}

func open(t *testing.T, runtime string) vmm.Backend {
	t.Helper()
	backend, err := container.New(t.Context(), container.Config{Runtime: runtime})
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func TestConformance(t *testing.T) {
	for _, runtime := range []string{"crun", "runc"} {
		asRoot(t, runtime, func(t *testing.T) { conformance.RunDiskOnly(t, open(t, runtime)) })
	}
}

func TestUnusableRuntimeNamesTheRemedy(t *testing.T) {
	for runtime, kind := range map[string]syscall.Errno{"no-such-runtime": syscall.ENOENT, "true": syscall.ENOEXEC} {
		asRoot(t, runtime, func(t *testing.T) {
			_, err := container.New(t.Context(), container.Config{Runtime: runtime})
			if !errors.Is(err, kind) || !strings.Contains(err.Error(), runtime) || !strings.Contains(err.Error(), "apt-get install") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// Each of these disks would be harmless to mount, were its refusal to fail.
func TestOddDiskIsNotMounted(t *testing.T) {
	for edit, cause := range map[string]string{
		"feature large_dir":        "features that harness did not give it",
		"ssv mount_opts nobarrier": "mount options of its own",
	} {
		asRoot(t, edit, func(t *testing.T) {
			spec := vmm.Spec{Dir: t.TempDir(), CPUs: 1, MemorySize: 128 << 20, Disk: rig.Disk(t, "busybox", 64<<20)}
			if said, err := exec.Command("debugfs", "-w", "-R", edit, spec.Disk).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, said)
			}
			machine, err := open(t, "").Boot(t.Context(), spec, vmm.Kernel{Initrd: filepath.Join(spec.Dir, "unused")})
			if err == nil {
				machine.Kill()
			}
			if !errors.Is(err, syscall.EUCLEAN) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
		})
	}
}
