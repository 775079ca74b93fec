package container

import (
	"context"

	"harness/vmm"
)

const driverName = "container"

func init() {
	vmm.Register(vmm.Driver{
		Name:         driverName,
		Aliases:      []string{"docker"},
		Modes:        []vmm.Mode{{Accel: vmm.Native, Title: "a container", Rank: 40}},
		ByName:       true,
		SharesKernel: true,
		MountsDisk:   true,
		DiskOnly:     true,
		Setting:      "container_runtime",
		Open: func(ctx context.Context, program, _ string) (vmm.Backend, error) {
			return New(ctx, Config{Runtime: program})
		},
	})
}
