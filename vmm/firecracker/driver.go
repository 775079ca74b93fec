package firecracker

import (
	"context"

	"harness/vmm"
)

const driverName = "firecracker"

func init() {
	vmm.Register(vmm.Driver{
		Name:    driverName,
		Modes:   []vmm.Mode{{Accel: vmm.KVM, Title: "Firecracker", Rank: 10}},
		Setting: "firecracker",
		Program: "firecracker",
		Missing: "firecracker is not installed; where KVM works, run harness setup or put it on PATH",
		Release: &vmm.Release{Version: pinnedVersion, Setting: "firecracker_releases", Fetch: fetchRelease},
		Open: func(ctx context.Context, program, _ string) (vmm.Backend, error) {
			return New(ctx, Config{Binary: program})
		},
	})
}
