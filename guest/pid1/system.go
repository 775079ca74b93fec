package pid1

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// completeSystem adds what programs expect of any Linux system, and a
// distribution's init or a container engine would see to.
func completeSystem() error {
	err := errors.Join(
		makeFolders(),
		linkIfMissing("../proc/self/mounts", "/etc/mtab"),
		linkIfMissing("../proc/sys/kernel/hostname", "/etc/hostname"),
	)
	if underGVisor() {
		return err
	}
	// Images that have a USER count on these, which hold for one network namespace.
	err = errors.Join(err,
		sysctl("net/ipv4/ping_group_range", "0 65535"),
		sysctl("net/ipv4/ip_unprivileged_port_start", "80"),
	)
	if contained() {
		return err
	}
	return errors.Join(err, raiseLimits(), completeDevices())
}

// raiseLimits replaces defaults that are low, or shrink with the guest's memory.
// None costs memory until it is used.
func raiseLimits() error {
	return errors.Join(
		// Unlike the one in unix, this limit is what children inherit.
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 20}),
		sysctl("fs/file-max", "2097152"),
		sysctl("fs/inotify/max_user_watches", "1048576"),
		sysctl("fs/inotify/max_user_instances", "8192"),
		sysctl("fs/inotify/max_queued_events", "65536"),
		sysctl("vm/max_map_count", "1048576"),
	)
}

func completeDevices() error {
	const miscMajor, loopControlMinor = 10, 237
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		os.Chmod("/dev/fuse", 0o666),
		// Opening it loads the module, so that mount -o loop works.
		unix.Mknod("/dev/loop-control", unix.S_IFCHR|0o600, int(unix.Mkdev(miscMajor, loopControlMinor))),
	)
}

func makeFolders() (err error) {
	for _, dir := range []string{"/tmp", "/run/lock"} {
		if os.Mkdir(dir, 0o777) == nil {
			err = errors.Join(err, unix.Chmod(dir, 0o1777))
		}
	}
	return errors.Join(err, os.MkdirAll("/etc", 0o755), os.MkdirAll(home, 0o700))
}

func linkIfMissing(target, path string) error {
	if err := os.Symlink(target, path); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func sysctl(name, value string) error {
	return os.WriteFile("/proc/sys/"+name, []byte(value), 0)
}
