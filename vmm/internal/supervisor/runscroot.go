package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// runsc starts only once the bundle is the root, so of the host's files it can
// reach its own programs and the disk. These paths are in that root.
const (
	runscProgram  = "/bin/runsc"
	runscHelpers  = "gvisor-bin" // a folder beside the program, in newer releases
	runscState    = "/state"
	restoreDir    = "/restore"
	checkpointDir = "/checkpoint"
	hugePages     = "/sys/kernel/mm/transparent_hugepage"
)

type mountCall struct {
	source, dir, kind string
	flags             uintptr
	options           string
}

func mountEach(calls ...mountCall) error {
	for _, m := range calls {
		if err := unix.Mount(m.source, m.dir, m.kind, m.flags, m.options); err != nil {
			return &os.PathError{Op: "mount", Path: m.dir, Err: err}
		}
	}
	return nil
}

func (s *supervisor) makeRunscRoot() (err error) {
	var initrd []byte
	if !s.Runsc.Restore { // a checkpoint has its own init
		if initrd, err = os.ReadFile(s.Initrd); err != nil {
			return err
		}
	}
	// The program may be under /run.
	program, err := unix.OpenTree(unix.AT_FDCWD, s.Runtime, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return &os.PathError{Op: "open", Path: s.Runtime, Err: err}
	}
	borrowed := map[string]int{runscProgram: program}
	for from, to := range map[string]string{filepath.Join(filepath.Dir(s.Runtime), runscHelpers): "/bin/" + runscHelpers, hugePages: hugePages} {
		if tree, err := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err == nil {
			borrowed[to] = tree
		}
	}
	err = mountEach(
		mountCall{dir: "/", flags: unix.MS_REC | unix.MS_PRIVATE},
		mountCall{source: "proc", dir: "/proc", kind: "proc"},
		mountCall{source: "tmpfs", dir: bundle, kind: "tmpfs", options: "mode=755"})
	if err != nil {
		return err
	}
	if err := s.fillRunscRoot(initrd); err != nil {
		return err
	}
	for dir, tree := range borrowed {
		err = cmp.Or(err, mountReadOnly(tree, bundle+dir))
	}
	if err := cmp.Or(err, s.disk.mount(bundle+"/disk")); err != nil {
		return err
	}
	if err := s.disk.ration(); err != nil {
		return err
	}
	if err := leaveHostMounts(); err != nil {
		return err
	}
	return mountEach(
		mountCall{source: "tmpfs", dir: checkpointDir, kind: "tmpfs", options: "mode=700,size=100%"},
		// runsc tells its guest of as much memory as it reads here.
		mountCall{source: "/meminfo", dir: "/proc/meminfo", flags: unix.MS_BIND},
		// A user namespace may mount a /proc only where one shows whole.
		mountCall{source: "proc", dir: "/state/proc", kind: "proc"})
}

func (s *supervisor) fillRunscRoot(initrd []byte) (err error) {
	for _, dir := range []string{"/bin/" + runscHelpers, "/dev/net", "/disk", "/tmp", runscState + "/proc", restoreDir, checkpointDir, hugePages} {
		err = errors.Join(err, os.MkdirAll(bundle+dir, 0o755))
	}
	for _, dir := range []string{"disk", "system", "proc", "sys", "dev", "run", "tmp"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(rootfs, dir), 0o755))
	}
	for path, number := range map[string]uint64{"/dev/null": unix.Mkdev(1, 3), "/dev/net/tun": unix.Mkdev(miscMajor, 200)} {
		err = errors.Join(err, unix.Mknod(bundle+path, unix.S_IFCHR|0o666, int(number)))
	}
	if initrd != nil {
		err = errors.Join(err, unpackInit(initrd, rootfs))
	}
	config, encodeErr := json.Marshal(runscSpec(s.disk.root, s.Runsc.Memory))
	return errors.Join(err, encodeErr,
		os.WriteFile(bundle+"/config.json", config, 0o644),
		os.WriteFile(bundle+"/meminfo", fmt.Appendf(nil, "MemTotal: %d kB\n", s.Runsc.Memory>>10), 0o644),
		os.WriteFile(bundle+runscProgram, nil, 0o755))
}

func mountReadOnly(tree int, dir string) error {
	defer unix.Close(tree)
	err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE})
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return &os.PathError{Op: "mount", Path: dir, Err: err}
	}
	return nil
}

// guestCapabilities are all that gVisor knows. They give power over its kernel alone.
const guestCapabilities = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
	NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE
	SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ`

// runscSpec has gVisor's own processes run as the machine's users, as a container's do.
func runscSpec(root int, memory int64) specs.Spec {
	var all []string
	for name := range strings.FieldsSeq(guestCapabilities) {
		all = append(all, "CAP_"+name)
	}
	inMemory := func(dir string, options ...string) specs.Mount {
		return specs.Mount{Destination: dir, Type: "tmpfs", Source: "tmpfs", Options: options}
	}
	users := []specs.LinuxIDMapping{{HostID: uint32(root), Size: userCount}}
	return specs.Spec{
		Version:  "1.0.2",
		Hostname: "harness",
		Root:     &specs.Root{Path: strings.TrimPrefix(rootfs, bundle)},
		Process: &specs.Process{
			Args: []string{"/init", "--gvisor"}, Env: []string{"HOME=/"}, Cwd: "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: all, Effective: all, Permitted: all},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: 1 << 16, Hard: 1 << 20}},
		},
		Mounts: []specs.Mount{
			{Destination: "/disk", Type: "bind", Source: "/disk", Options: []string{"bind", "rw", "noatime"}},
			inMemory("/dev/shm", "mode=1777", fmt.Sprint("size=", memory/2)),
			inMemory("/run", "mode=755", fmt.Sprint("size=", memory/4)),
			inMemory("/tmp"),
		},
		Linux: &specs.Linux{
			UIDMappings: users, GIDMappings: users,
			Namespaces: []specs.LinuxNamespace{{Type: specs.UserNamespace}, {Type: specs.NetworkNamespace, Path: "/proc/self/ns/net"}},
		},
	}
}
