package qemu_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
	"harness/vmm/internal/conformance"
	"harness/vmm/qemu"
)

func TestMain(m *testing.M) {
	vmm.RunLauncher()
	os.Exit(m.Run())
}

func emulator(t *testing.T) vmm.Backend {
	t.Helper()
	backend, err := qemu.New(t.Context(), qemu.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func TestConformance(t *testing.T) { conformance.Run(t, emulator(t)) }

func TestStaging(t *testing.T) { conformance.RunStaging(t, emulator(t)) }

func TestThinDisk(t *testing.T) { conformance.RunThinDisk(t, emulator(t)) }

func TestUnusableBinaryNamesTheRemedy(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		kind   syscall.Errno
	}{
		"missing": {"", syscall.ENOENT},
		"broken":  {"exit 1", syscall.ENOEXEC},
		"foreign": {"echo something else", syscall.ENOEXEC},
		"old":     {"echo QEMU emulator version 6.2.0", syscall.ENOEXEC},
	} {
		binary := filepath.Join(t.TempDir(), name)
		if c.script != "" {
			if err := os.WriteFile(binary, []byte("#!/bin/sh\n"+c.script+"\n"), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		_, err := qemu.New(t.Context(), qemu.Config{Binary: binary})
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), binary) || !strings.Contains(err.Error(), "apt-get install") {
			t.Errorf("a %s binary gave %v", name, err)
		}
	}
}

func TestMissingFileIsNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	spec := vmm.Spec{Dir: t.TempDir(), CPUs: 1, MemorySize: 128 << 20, Memory: missing, Disk: missing}
	_, err := emulator(t).Boot(t.Context(), spec, vmm.Kernel{Image: missing, Initrd: missing})
	if !errors.Is(err, syscall.ENOENT) || !strings.Contains(err.Error(), missing) {
		t.Errorf("got %v", err)
	}
}
