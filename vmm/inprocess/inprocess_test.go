package inprocess_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"harness/fs"
	"harness/vmm"
	"harness/vmm/inprocess"
	"harness/vmm/internal/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunInProcess(t, func(open func(string) (fs.Handle, error)) (vmm.Backend, conformance.Finder) {
		backend := inprocess.New(open)
		return inprocess.Staging{Backend: backend}, func(t *testing.T, spec vmm.Spec) conformance.VMM {
			for _, m := range backend.Machines() {
				if m.Spec().Dir == spec.Dir {
					return found{m, backend}
				}
			}
			t.Fatalf("no machine works in %s", spec.Dir)
			return nil
		}
	})
}

type found struct {
	*inprocess.Machine
	backend *inprocess.Backend
}

func (f found) Exists() bool { return slices.Contains(f.backend.Machines(), f.Machine) }

func TestNoShippedProgramHoldsIt(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", "harness/cmd/harness", "harness/cmd/harness-guest").Output()
	packages := strings.Fields(string(listed))
	if err != nil || !slices.Contains(packages, "harness/vmm/qemu") {
		t.Fatalf("go list gave %v, %v", packages, err)
	}
	for _, name := range []string{"harness/vmm/inprocess", "harness/guest/simulated"} {
		if slices.Contains(packages, name) {
			t.Errorf("a shipped program imports %s", name)
		}
	}
}
