package gvisor

import (
	"context"

	"harness/vmm"
)

const driverName = "gvisor"

func init() {
	vmm.Register(vmm.Driver{
		Name:       driverName,
		Modes:      []vmm.Mode{{Accel: vmm.Native, Title: "gVisor", Rank: 35}},
		ByName:     true,
		MountsDisk: true,
		Setting:    "runsc",
		Program:    "runsc",
		Missing:    "runsc is not installed; run harness setup, or apt-get install runsc",
		Open: func(ctx context.Context, program, _ string) (vmm.Backend, error) {
			return New(ctx, Config{Runsc: program})
		},
	})
}
