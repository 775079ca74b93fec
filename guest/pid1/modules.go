package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"harness/guest/internal/modprobe"
	"harness/guest/internal/protocol"
)

// ownModprobe is a link to init, which is modprobe under that name.
const ownModprobe = protocol.RunDir + "/" + modprobe.Name

// offerModules mounts the kernel's modules, and lets the kernel and jobs load them.
func offerModules(shares *shareTable) error {
	const usualModprobe = "/sbin/modprobe"
	const miscDevices, loopControl = 10, 237
	if _, err := shares.serve(protocol.ModulesShare, modprobe.Folder()); err != nil {
		return err
	}
	err := errors.Join(
		os.MkdirAll(protocol.RunDir, 0o755),
		os.Symlink("/proc/1/exe", ownModprobe),
		os.WriteFile("/proc/sys/kernel/modprobe", []byte(ownModprobe), 0),
	)
	// Opening it loads the driver. It is there already if that is built in.
	_ = unix.Mknod("/dev/loop-control", unix.S_IFCHR|0o600, int(unix.Mkdev(miscDevices, loopControl)))
	if _, missing := lookPath(modprobe.Name, defaultPath, "/"); missing != nil {
		err = errors.Join(err, os.MkdirAll("/sbin", 0o755), os.Symlink(ownModprobe, usualModprobe))
	}
	return failed("set up modprobe", err)
}
