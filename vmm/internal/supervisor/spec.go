package supervisor

import (
	"fmt"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// capabilities are init's, over the container's own namespaces alone. It
// keeps the last three from its jobs.
func capabilities() []string {
	return []string{
		"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_NET_BIND_SERVICE",
		"CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
		"CAP_NET_ADMIN", "CAP_SYS_ADMIN", "CAP_SYS_RESOURCE",
	}
}

func (p Plan) containerSpec(root int) specs.Spec {
	users := []specs.LinuxIDMapping{{HostID: uint32(root), Size: userCount}}
	spec := specs.Spec{
		Version:  "1.0.2",
		Hostname: "harness",
		Root:     &specs.Root{Path: rootfs, Readonly: true},
		Process: &specs.Process{
			Args: []string{"/init", "--container"}, Env: []string{"HOME=/"}, Cwd: "/", NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities(), Effective: capabilities(), Permitted: capabilities()},
			// The host's handler of core dumps would get the guest's memory.
			Rlimits: []specs.POSIXRlimit{{Type: "RLIMIT_CORE"}},
		},
		Mounts: mounts(p.Memory),
		Linux: &specs.Linux{
			UIDMappings: users, GIDMappings: users,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.UserNamespace}, {Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.CgroupNamespace},
			},
			CgroupsPath: "/" + guestCgroup,
			Seccomp:     syscallFilter(),
			MaskedPaths: []string{"/proc/acpi", "/proc/cmdline", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/scsi",
				"/proc/timer_list", "/sys/devices/virtual/block", "/sys/devices/virtual/powercap", "/sys/firmware"},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sysrq-trigger"},
		},
	}
	var allowed specs.LinuxResources
	for _, d := range devices() {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: d.path, Type: "bind", Source: d.source(), Options: []string{"bind"}})
		allowed.Devices = append(allowed.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: new(int64(miscMajor)), Minor: &d.minor, Access: "rw"})
	}
	// A user namespace can make no device, so no list of them is needed. But runc
	// always has one, and crun can't load one where root lacks CAP_SYS_RESOURCE.
	if p.Runc {
		spec.Linux.Resources = &allowed
	}
	return spec
}

// mounts leave room beside full folders in memory, or init would be killed for them.
func mounts(memory int64) []specs.Mount {
	mount := func(kind, dir string, options ...string) specs.Mount {
		return specs.Mount{Destination: dir, Type: kind, Source: kind, Options: append(options, "nosuid")}
	}
	return []specs.Mount{
		mount("proc", "/proc", "nodev", "noexec"),
		mount("sysfs", "/sys", "nodev", "noexec", "ro"),
		mount("cgroup", cgroupMount, "nodev", "noexec"),
		mount("tmpfs", "/dev", "mode=755", "size=64k"),
		mount("devpts", "/dev/pts", "noexec", "newinstance", "gid=5", "mode=620", "ptmxmode=666", "max=256"),
		mount("tmpfs", "/dev/shm", "nodev", "mode=1777", fmt.Sprint("size=", memory/2)),
		mount("mqueue", "/dev/mqueue", "nodev", "noexec"),
		mount("tmpfs", "/run", "nodev", "mode=755", fmt.Sprint("size=", memory/4)),
	}
}
