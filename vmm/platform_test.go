package vmm_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
)

func TestRestoresSaysWhatDiffers(t *testing.T) {
	host := vmm.Platform{VMM: "qemu", Version: "7.2", Accel: "tcg", Layout: 1, CPU: "x86-64-v2", HostKernel: "6.1"}
	for want, change := range map[string]func(*vmm.Platform){
		"firecracker": func(p *vmm.Platform) { p.VMM = "firecracker" },
		"qemu 10.0":   func(p *vmm.Platform) { p.Version = "10.0" },
		"kvm":         func(p *vmm.Platform) { p.Accel = "kvm" },
		"layout 2":    func(p *vmm.Platform) { p.Layout = 2 },
		"other":       func(p *vmm.Platform) { p.CPU = "other" },
	} {
		from := host
		change(&from)
		if err := host.Restores(from); !errors.Is(err, syscall.ENOTSUP) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a sentence about %s", err, want)
		}
	}
	from := host
	from.HostKernel = "6.12"
	if err := host.Restores(from); err != nil {
		t.Errorf("the host's kernel need not match: %v", err)
	}
}
