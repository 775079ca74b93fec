package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The bundle is a tmpfs over /run, which the container's root can reach and the
// host does not see. Its rootfs is what the initramfs is to a VM: init moves
// on to the disk itself, so the runtime follows no path that a guest has made.
const (
	bundle      = "/run"
	rootfs      = bundle + "/rootfs"
	pidFile     = bundle + "/pid"
	cgroupMount = "/sys/fs/cgroup"
	fuseControl = "/fusectl" // once the bundle is the root
)

// A device is one that init needs, and whose node on the host may be root's alone.
type device struct {
	path  string
	minor int64
}

const miscMajor = 10

func devices() []device { return []device{{"/dev/fuse", 229}, {"/dev/net/tun", 200}} }

func (d device) source() string { return filepath.Join(bundle, filepath.Base(d.path)) }

func (s *supervisor) makeBundle() error {
	program, err := s.borrowInit() // before /run is covered, as the home may be there
	if err != nil {
		return err
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []struct {
		source, dir, kind string
		flags             uintptr
		options           string
	}{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE, ""},
		{"proc", "/proc", "proc", inert, ""},
		{"tmpfs", bundle, "tmpfs", unix.MS_NOSUID, "mode=755"},
		// Whatever the host has, the runtime sees version 2, and only our part of it.
		{s.Cgroups.Unified, cgroupMount, "", unix.MS_BIND, ""},
	} {
		if err := unix.Mount(m.source, m.dir, m.kind, m.flags, m.options); err != nil {
			return &os.PathError{Op: "mount", Path: m.dir, Err: err}
		}
	}
	for _, dir := range []string{"disk", "system", "proc", "sys", "dev", "run"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(rootfs, dir), 0o755))
	}
	root := s.disk.root
	for _, d := range devices() {
		err = errors.Join(err, unix.Mknod(d.source(), unix.S_IFCHR|0o600, int(unix.Mkdev(miscMajor, uint32(d.minor)))), os.Chown(d.source(), root, root))
	}
	config, encodeErr := json.Marshal(s.containerSpec(root))
	err = errors.Join(err, encodeErr, os.WriteFile(bundle+"/config.json", config, 0o644), program.mount(rootfs), s.cgroups.delegate(root))
	if err != nil {
		return err
	}
	return s.disk.mount(rootfs + "/disk")
}

// startInit returns its process ID. The runtime leaves it to us as a child.
func (s *supervisor) startInit() (int, error) {
	door := os.NewFile(doorFD, "door")
	defer door.Close()
	runtime := exec.Command(s.Runtime, "--root", bundle+"/state", "run", "--detach", "--preserve-fds", "1",
		"--bundle", bundle, "--pid-file", pidFile, "guest")
	runtime.Dir, runtime.Stdout, runtime.Stderr, runtime.ExtraFiles = bundle, os.Stderr, os.Stderr, []*os.File{door}
	err := s.cgroups.inLegacy(func() error {
		if err := runtime.Run(); err != nil {
			return fmt.Errorf("%s failed (%w)", filepath.Base(s.Runtime), err)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// leaveHostMounts lets go of the copies that came with the namespace, which
// would keep the host's filesystems in use after it has unmounted them.
func leaveHostMounts() error {
	const host = "/host"
	err := errors.Join(os.Mkdir(bundle+host, 0o700), os.Mkdir(bundle+"/proc", 0o700), os.Mkdir(bundle+fuseControl, 0o700))
	for _, step := range []func() error{
		func() error { return unix.Mount("/proc", bundle+"/proc", "", unix.MS_BIND, "") },
		func() error { return unix.Mount("fusectl", bundle+fuseControl, "fusectl", 0, "") },
		func() error { return unix.PivotRoot(bundle, bundle+host) },
		func() error { return unix.Unmount(host, unix.MNT_DETACH) },
	} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return fmt.Errorf("the host's mounts could not be left behind: %w", err)
	}
	return nil
}
