package qemu

import (
	"context"

	"harness/vmm"
)

const driverName = "qemu"

func init() {
	vmm.Register(vmm.Driver{
		Name:    driverName,
		Modes:   []vmm.Mode{{Accel: vmm.KVM, Title: "QEMU on KVM", Rank: 20}, {Accel: vmm.Emulated, Title: "emulated QEMU", Rank: 30}},
		Setting: "qemu",
		Program: defaultBinary,
		Missing: defaultBinary + " is not on PATH; install QEMU (on Debian and Ubuntu, the package qemu-system-x86)",
		Open: func(ctx context.Context, program, accel string) (vmm.Backend, error) {
			return New(ctx, Config{Binary: program, KVM: accel == vmm.KVM})
		},
	})
}
