package firecracker

import (
	"cmp"
	"context"

	"harness/vmm"
)

const (
	driverName      = "firecracker"
	pinnedVersion   = "1.16.1"
	officialRelease = "https://github.com/firecracker-microvm/firecracker/releases/download"
)

func init() {
	vmm.Register(vmm.Driver{
		Name:    driverName,
		Modes:   []vmm.Mode{{Accel: vmm.KVM, Title: "Firecracker", Rank: 10}},
		Setting: "firecracker",
		Program: "firecracker",
		Missing: "firecracker is not installed; where KVM works, run harness setup or put it on PATH",
		Release: &vmm.Release{Version: pinnedVersion, Setting: "firecracker_releases",
			Fetch: func(ctx context.Context, mirror, dir string) (string, error) {
				return release{base: cmp.Or(mirror, officialRelease), version: pinnedVersion, silence: maxSilence}.fetch(ctx, dir)
			}},
		Open: func(ctx context.Context, program, _ string) (vmm.Backend, error) {
			return New(ctx, Config{Binary: program})
		},
	})
}
