package vmm_test

import (
	"encoding/json"
	"errors"
	"strings"
	"syscall"
	"testing"

	"harness/vmm"
)

func thisHost() vmm.Platform {
	return vmm.Platform{VMM: "firecracker", Version: "1.16.1", Accel: "kvm", Layout: 2, CPU: "AuthenticAMD-25-1-1-0a0b0c0d",
		Features: "aes avx avx2", HostKernel: "6.12.48+deb13-amd64", KernelSeries: "6.12"}
}

func TestRestoresSaysWhatDiffers(t *testing.T) {
	for want, change := range map[string]func(*vmm.Platform){
		"qemu":               func(p *vmm.Platform) { p.VMM = "qemu" },
		"firecracker 1.17.0": func(p *vmm.Platform) { p.Version = "1.17.0" },
		"tcg":                func(p *vmm.Platform) { p.Accel = "tcg" },
		"layout 3":           func(p *vmm.Platform) { p.Layout = 3 },
		"other":              func(p *vmm.Platform) { p.CPU = "other" },
		"(avx512f, pku)":     func(p *vmm.Platform) { p.Features = "aes avx avx512f pku" },
		"Linux 6.1.0-37-amd64, this host runs 6.12.48+deb13-amd64": func(p *vmm.Platform) { p.HostKernel, p.KernelSeries = "6.1.0-37-amd64", "6.1" },
		"under a 6.14 kernel": func(p *vmm.Platform) { p.HostKernel, p.KernelSeries, p.Features = "6.14.0", "6.14", "pku" },
	} {
		from := thisHost()
		change(&from)
		if err := thisHost().Restores(from); !errors.Is(err, syscall.ENOTSUP) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a sentence about %s", err, want)
		}
	}
}

func TestWhatStrandsNoCapture(t *testing.T) {
	for title, change := range map[string]func(*vmm.Platform){
		"an update within the kernel's series": func(p *vmm.Platform) { p.HostKernel = "6.12.43+deb13-amd64" },
		"microcode that adds a feature":        func(p *vmm.Platform) { p.Features = "aes avx" },
		"a VMM that needs no one series":       func(p *vmm.Platform) { p.HostKernel, p.KernelSeries = "6.1.0", "" },
		"an earlier layout":                    func(p *vmm.Platform) { p.Layout = 1 },
		"a record with no features or series": func(p *vmm.Platform) {
			*p = vmm.Platform{}
			const stored = `{"vmm":"firecracker","version":"1.16.1","accel":"kvm","layout":1,"cpu":"AuthenticAMD-25-1-1-0a0b0c0d","host_kernel":"6.1.0"}`
			if err := json.Unmarshal([]byte(stored), p); err != nil {
				t.Fatal(err)
			}
		},
	} {
		from := thisHost()
		change(&from)
		if err := thisHost().Restores(from); err != nil {
			t.Errorf("%s: %v", title, err)
		}
	}
}

func FuzzForeignPlatformStaysText(f *testing.F) {
	for _, text := range []string{"", "\x1b[2J\nrun this", "\u009b\u202e\xff", strings.Repeat("x", 1<<16), strings.Repeat("\U0010ffffx ", 1<<12)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for field := range 7 {
			from := thisHost()
			from.KernelSeries = "6.1"
			*[]*string{&from.VMM, &from.Version, &from.Accel, &from.CPU, &from.Features, &from.HostKernel, &from.KernelSeries}[field] = text
			said := from.Describe()
			if err := thisHost().Restores(from); err != nil {
				said += err.Error()
			}
			if len(said) > 5000 || strings.ContainsFunc(said, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("field %d gave %.200q, of %d bytes", field, said, len(said))
			}
		}
	})
}
