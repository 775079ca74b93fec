package pid1

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs/local"
)

const (
	rootDevice = "/dev/vda"
	cgroupRoot = "/sys/fs/cgroup"
	devicesDue = time.Minute

	diskMount, rootMount = "/disk", "/system" // in the initramfs
)

type mount struct {
	kind, dir string
	flags     uintptr
	options   string
}

const noPrograms = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func kernelMounts() []mount {
	return []mount{
		{"proc", "/proc", noPrograms, ""},
		{"sysfs", "/sys", noPrograms, ""},
		{"devtmpfs", "/dev", unix.MS_NOSUID, "mode=755"},
	}
}

func systemMounts() []mount {
	return append(kernelMounts(),
		mount{"devpts", "/dev/pts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		mount{"tmpfs", "/dev/shm", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
		mount{"mqueue", "/dev/mqueue", noPrograms, ""},
		mount{"tmpfs", "/run", unix.MS_NOSUID | unix.MS_NODEV, "mode=755"},
		mount{"cgroup2", cgroupRoot, noPrograms, ""},
	)
}

// boot makes the disk this process's root, and returns a view of the disk alone.
func boot() (*local.Root, error) {
	if underGVisor() {
		return bootGVisor()
	}
	if contained() {
		return bootContainer()
	}
	if err := mountAll(kernelMounts()); err != nil {
		return nil, err
	}
	if err := checkTimer(); err != nil {
		return nil, err
	}
	loadModules()
	disk, err := switchRoot()
	if err != nil {
		return nil, err
	}
	if err := mountAll(systemMounts()); err != nil {
		return nil, err
	}
	// Jobs can do without these, and a full or odd disk must still boot.
	report(fillRun(disk))
	report(completeSystem())
	report(startNetwork())
	return disk, nil
}

func mountAll(mounts []mount) error {
	for _, m := range mounts {
		err := makeMountPoint(m.dir)
		if err == nil {
			err = unix.Mount(m.kind, m.dir, m.kind, m.flags, m.options)
		}
		if err != nil {
			return failed("mount "+m.dir, err)
		}
	}
	return nil
}

func makeMountPoint(dir string) error {
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		_ = os.Remove(dir) // if this fails, so does what follows
	}
	return os.MkdirAll(dir, 0o755)
}

func loadModules() {
	paths, _ := filepath.Glob("/modules/*.ko") // sorted; the pattern is well formed
	for _, path := range paths {
		if err := loadModule(path); !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.EEXIST) {
			report(failed("load "+path, err))
		}
		_ = os.Remove(path) // only to free its memory
	}
}

func loadModule(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return unix.FinitModule(int(file.Fd()), "", 0)
}

func switchRoot() (*local.Root, error) {
	if err := errors.Join(os.Mkdir(diskMount, 0o755), os.Mkdir(rootMount, 0o755)); err != nil {
		return nil, err
	}
	if !eventually(devicesDue, func() bool { return unix.Access(rootDevice, unix.F_OK) == nil }) {
		return nil, failed("find "+rootDevice, unix.ENODEV)
	}
	// Access times and zeroed inode tables would be changes for commits to store.
	if err := unix.Mount(rootDevice, diskMount, "ext4", unix.MS_NOATIME, "discard,noinit_itable"); err != nil {
		return nil, failed("mount "+rootDevice+" as ext4", err)
	}
	return enterDisk()
}

// enterDisk mounts the disk a second time, on top of the initramfs, so that jobs
// are not in a chroot, where user namespaces and pivot_root fail. The first mount
// stays below, where jobs can mount nothing on it.
func enterDisk() (*local.Root, error) {
	disk, err := local.Open(diskMount)
	if err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		func() error { return unix.Mount(diskMount, rootMount, "", unix.MS_BIND, "") },
		func() error { return unix.Chdir(rootMount) },
		func() error { return unix.Mount(".", "/", "", unix.MS_MOVE, "") },
		func() error { return unix.Chroot(".") },
	} {
		if err := step(); err != nil {
			return nil, failed("make the disk its root", err)
		}
	}
	return disk, nil
}

// eventually waits for something that is about to happen and sends no event.
func eventually(limit time.Duration, happened func() bool) bool {
	for waited, pause := time.Duration(0), 100*time.Microsecond; !happened(); pause = min(2*pause, 10*time.Millisecond) {
		if waited += pause; waited > limit {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
