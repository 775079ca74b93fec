package pid1

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/local"
	"harness/guest/internal/link"
)

// A restore renews only the three standard descriptors, so they carry all that leads to the host.
const (
	lineFD    = 0
	packetsFD = 1 // the other side of the network device
)

// initInMemory is outside the disk, and in every checkpoint.
const initInMemory = "/tmp/init"

// underGVisor reports that the kernel is gVisor's. It has a part of Linux's
// interface, and which part depends on its release.
func underGVisor() bool { return len(os.Args) == 2 && os.Args[1] == "--gvisor" }

// bootGVisor is boot where runsc has mounted the disk and most of the rest.
func bootGVisor() (*local.Root, error) {
	if err := runFromMemory(); err != nil {
		return nil, failed("move its init to memory", err)
	}
	disk, err := openTree(diskMount)
	if err != nil {
		return nil, err
	}
	if err := unix.Mount(diskMount, rootMount, "", unix.MS_BIND, ""); err != nil {
		return nil, failed("make the disk its root", err)
	}
	for _, dir := range []string{"/proc", "/sys", "/dev", "/run"} {
		if err = makeMountPoint(rootMount + dir); err == nil {
			err = unix.Mount(dir, rootMount+dir, "", unix.MS_BIND|unix.MS_REC, "")
		}
		if err != nil {
			return nil, failed("mount "+dir, err)
		}
	}
	if err = unix.Chdir(rootMount); err == nil {
		err = unix.Chroot(".")
	}
	if err != nil {
		return nil, failed("make the disk its root", err)
	}
	if err := unix.Mount("cgroup", cgroupRoot, "cgroup", noPrograms, "cpuacct"); err != nil {
		return nil, failed("mount "+cgroupRoot, err)
	}
	report(fillRun(disk))
	report(completeSystem())
	report(startNetwork())
	return disk, nil
}

// runFromMemory returns nil only in the copy. A checkpoint holds no page of a
// host's file, and a later harness would restore it with another init there.
func runFromMemory() error {
	path, err := os.Executable()
	if err != nil || path == initInMemory {
		return err
	}
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	to, err := os.OpenFile(initInMemory, os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return err
	}
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	if err := to.Close(); err != nil {
		return err
	}
	return unix.Exec(initInMemory, os.Args, os.Environ())
}

func openTree(dir string) (*local.Root, error) {
	if underGVisor() {
		return local.OpenStepwise(dir)
	}
	return local.Open(dir)
}

// A linePort is a socket on which, as on a serial port, hosts come and go unseen.
type linePort struct{}

func (linePort) serve(guest *link.Guest) error {
	return failed("read the link", guest.Serve(os.NewFile(lineFD, "line")))
}

// A hostDevice waits in a thread of its own, as the line does. A host's descriptor
// must be in no epoll set: an event during a checkpoint can leave the set deaf to it.
type hostDevice int

func (d hostDevice) Read(try func(uintptr) bool) error {
	for !try(uintptr(d)) {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(d), Events: unix.POLLIN}}, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return nil
}

// waitingThreads each keep a processor.
func waitingThreads() int {
	if underGVisor() {
		return 2 // for the line and the network device
	}
	return 0
}

// visit moves the calling thread into the cgroup, so that its child starts there.
// gVisor can't clone into one.
func (g *cgroup) visit() error { return g.write("tasks", "0") }

func (g *cgroup) leave() {
	_ = g.write("../../tasks", "0") // members lists no thread of init's in any case
}

// makePipe makes one that the user can open again, as /dev/stdout. Under gVisor
// only its maker can, whatever mode it is given.
func (a *account) makePipe(ends *[2]int) (err error) {
	pipe := func() { err = unix.Pipe2(ends[:], unix.O_CLOEXEC) }
	if underGVisor() {
		a.look(pipe)
	} else {
		pipe()
	}
	return err
}

// setEffectiveID takes the place of setfsuid or setfsgid, which gVisor lacks. The
// call is raw, as package unix would make it on every thread.
func setEffectiveID(call uintptr) func(id int) error {
	const unchanged = ^uintptr(0)
	return func(id int) error {
		if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
			return errno
		}
		return nil
	}
}

// standInByDevice is standIn for a kernel that does not tell a file's mount.
func (t *shareTable) standInByDevice(fd int) fs.Node {
	if s := t.shareAt(fd); s != nil {
		return s.direct()
	}
	var found unix.Stat_t
	isAt := func(dir string) bool {
		var at unix.Stat_t
		return unix.Stat(dir, &at) == nil && at.Dev == found.Dev
	}
	if unix.Fstat(fd, &found) != nil || found.Mode&unix.S_IFMT != unix.S_IFDIR || isAt("/") {
		return nil
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return isKernels(m.FSType) && isAt(m.Mountpoint) }) {
		return closedFolder{}
	}
	return nil
}

// shareAt goes by the path, since any signal to init would fail a call to its own FUSE server.
func (t *shareTable) shareAt(fd int) *share {
	for _, s := range *t.mounted.Load() {
		if path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); path != s.point {
			continue
		}
		// A job may have unmounted it, or covered it.
		mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != s.point, false })
		if len(mounts) > 0 && strings.HasPrefix(mounts[len(mounts)-1].FSType, "fuse") {
			return s
		}
	}
	return nil
}
