package backend

import (
	"strings"
	"testing"

	"harness/vmm"
)

func TestOnlyTheFirstEmulatedSandboxGetsAdvice(t *testing.T) {
	w := newWorld(t)
	if advice := w.chooser().FirstAdvice(vmm.Platform{Accel: vmm.KVM}); advice != "" {
		t.Errorf("with KVM: %s", advice)
	}
	emulation := vmm.Platform{Accel: vmm.Emulated}
	if advice := w.chooser().FirstAdvice(emulation); !strings.Contains(advice, "backend=gvisor") || !strings.Contains(advice, "as root") {
		t.Errorf("the first got %q", advice)
	}
	if advice := w.chooser().FirstAdvice(emulation); advice != "" {
		t.Errorf("the second got %q", advice)
	}
	w.root = true
	if advice := w.chooser().Advice(emulation); !strings.Contains(advice, "backend=gvisor") || strings.Contains(advice, "as root") {
		t.Errorf("root got %q", advice)
	}
}
