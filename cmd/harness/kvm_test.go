//go:build kvm

package main

import (
	"path/filepath"
	"testing"
)

// TestQEMUOnKVM is short enough for CI to run it in an emulated host.
func TestQEMUOnKVM(t *testing.T) {
	script, err := filepath.Abs("../../testdata/firecracker/qemu-on-kvm.bash")
	must(t, err)
	t.Setenv("HARNESS_TEST_BACKEND", "qemu")
	newSite(t).runScript(t, script, "kvm")
}
