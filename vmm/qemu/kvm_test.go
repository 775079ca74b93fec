//go:build kvm

package qemu_test

import (
	"testing"

	"harness/vmm"
	"harness/vmm/internal/conformance"
	"harness/vmm/qemu"
)

func onKVM(t *testing.T) vmm.Backend {
	t.Helper()
	backend, err := qemu.New(t.Context(), qemu.Config{KVM: true})
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func TestKVMConformance(t *testing.T) { conformance.Run(t, onKVM(t)) }

func TestKVMStaging(t *testing.T) { conformance.RunStaging(t, onKVM(t)) }

func TestKVMThinDisk(t *testing.T) { conformance.RunThinDisk(t, onKVM(t)) }
