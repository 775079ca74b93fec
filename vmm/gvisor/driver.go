package gvisor

import (
	"context"

	"harness/vmm"
)

const driverName = "gvisor"

func init() {
	vmm.Register(vmm.Driver{
		Name:           driverName,
		Modes:          []vmm.Mode{{Accel: vmm.Native, Title: "gVisor", Rank: 35}},
		ByName:         true,
		BeatsEmulation: true,
		MountsDisk:     true,
		Setting:        "runsc",
		Program:        "runsc",
		Missing:        "runsc is not installed; run harness setup, or apt-get install runsc",
		Release:        &vmm.Release{Version: pinnedVersion, Setting: "runsc_releases", InFolder: true, Fetch: fetchRelease},
		Open: func(ctx context.Context, program, _ string) (vmm.Backend, error) {
			return New(ctx, Config{Runsc: program})
		},
	})
}
