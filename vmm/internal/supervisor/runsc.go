package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/guest/netdev"
)

// A Runsc is the part of a Plan that has gVisor run init. The supervisor's first
// file is then the link itself, and those of a checkpoint may follow.
type Runsc struct {
	Flags   []string // beside the usual ones
	CPUs    int      // as the guest is told
	Memory  int64    // likewise
	Restore bool
}

// CheckpointFiles names a checkpoint's files: the kernel's state, the list of its pages, and those pages.
func CheckpointFiles() [3]string { return [3]string{"checkpoint.img", "pages_meta.img", "pages.img"} }

const (
	runscName         = "guest"
	firstCheckpointFD = doorFD + 1
	// leastCPUs lets a program and gVisor's kernel hand over to each other without sleeping.
	leastCPUs = 2
)

// runsc returns a command for after the host's mounts have been left behind.
func (s *supervisor) runsc(args ...string) *exec.Cmd {
	command := exec.Command(runscProgram, slices.Concat([]string{
		"--root=" + runscState, "--platform=systrap", "--ignore-cgroups", "--panic-log=/proc/self/fd/2",
		// Writes go straight to the disk, which nothing else touches.
		"--overlay2=none", "--file-access-mounts=exclusive",
		// Its one device leads to init, in packets as large as IP has.
		"--network=sandbox", "--gso=false", "--software-gso=false", "--qdisc=none", "--net-raw", "--net-disconnect-ok",
	}, s.Runsc.Flags, args, []string{runscName})...)
	command.Dir, command.Env = "/", []string{}
	return command
}

// startRunsc boots or restores the guest. runsc leaves gVisor's kernel to us as a child.
func (s *supervisor) startRunsc() error {
	if err := s.makeRunscRoot(); err != nil {
		return err
	}
	verb := []string{"run"}
	if s.Runsc.Restore {
		verb = []string{"restore", "--image-path=" + restoreDir}
		for i, name := range CheckpointFiles() {
			defer unix.Close(firstCheckpointFD + i)
			if err := os.Symlink(fmt.Sprint("/proc/1/fd/", firstCheckpointFD+i), restoreDir+"/"+name); err != nil {
				return err
			}
		}
	}
	link := os.NewFile(doorFD, "link")
	defer link.Close()
	command := s.runsc(append(verb, "--detach", "--bundle=/", "--pid-file=/pid")...)
	command.Stdin, command.Stderr = link, os.Stderr
	if err := s.cgroups.inLegacy(func() error { return s.runApart(command) }); err != nil {
		return err
	}
	text, err := os.ReadFile("/pid")
	if err == nil {
		s.initPID, err = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	return err
}

// runApart runs the command in the machine's cgroup and in a new network namespace,
// which the calling thread never leaves.
//
// gVisor can't save a TUN device of its own, so the namespace has one for it to
// adopt. init gets the device's other side as its stdout.
func (s *supervisor) runApart(command *exec.Cmd) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	tun, err := netdev.OpenTUN()
	if err != nil {
		return fmt.Errorf("its network device could not be made: %w", err)
	}
	packets := os.NewFile(uintptr(tun), "packets")
	defer packets.Close()
	group, err := s.cgroups.unified.Open(guestCgroup)
	if err != nil {
		return err
	}
	defer group.Close()
	err = errors.Join(netdev.RaiseLoopback(), netdev.AddLoopbackIPv6(),
		// Debian's runsc takes a file in here for a sign of the host's own network, though every namespace now has it.
		mountEach(mountCall{source: "tmpfs", dir: "/proc/sys/net/core", kind: "tmpfs", flags: unix.MS_RDONLY}))
	if err != nil {
		return err
	}
	command.Stdout, command.SysProcAttr = packets, &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	all, narrowed := narrowAffinity(max(s.Runsc.CPUs, leastCPUs))
	if err := command.Run(); err != nil {
		return fmt.Errorf("runsc failed (%w)", err)
	}
	if !narrowed {
		return nil
	}
	return widenAffinity(all, func() ([]byte, error) { return s.cgroups.unified.ReadFile(guestCgroup + "/cgroup.threads") })
}
