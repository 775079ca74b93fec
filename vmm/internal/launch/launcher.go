package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// launcherFlag looks like a flag so that a program which forgot to call Run
// rejects it, and does not start over.
const launcherFlag = "--confine-vmm"

// Run becomes the VMM if this process is a launcher, and else returns.
func Run() {
	if len(os.Args) != 3 || os.Args[1] != launcherFlag {
		return
	}
	// Credentials, Landlock and seccomp are set on this thread alone. The exec
	// ends all the others.
	runtime.LockOSThread()
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil {
		os.Exit(2)
	}
	control := os.NewFile(uintptr(fd), "control")
	if err := become(control); err != nil {
		failure := report{Text: err.Error(), Errno: syscall.EIO}
		errors.As(err, &failure.Errno)
		_ = json.NewEncoder(control).Encode(failure)
		os.Exit(1)
	}
	os.Exit(0)
}

func become(control *os.File) error {
	// A stray descriptor, such as /dev/fuse, would keep a dead mount hanging.
	if err := unix.CloseRange(uint(control.Fd()), math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close_range failed (Linux 5.13 or later is needed): %w", err)
	}
	if err := dieWithParent(); err != nil {
		return err
	}
	orders := json.NewDecoder(control)
	var pl plan
	if err := orders.Decode(&pl); err != nil {
		return err
	}
	pl.Prefetch.start()
	if err := confine(pl); err != nil {
		return err
	}
	if err := offerMapped(pl.Mapped, control); err != nil {
		return err
	}
	if err := json.NewEncoder(control).Encode(report{}); err != nil {
		return err
	}
	var parentLives bool
	if err := orders.Decode(&parentLives); err != nil || pl.Binary == "" {
		return err
	}
	return os.NewSyscallError("exec", syscall.Exec(pl.Binary, append([]string{pl.Name}, pl.Args...), nil))
}

func confine(pl plan) error {
	if pl.Isolation == noNamespaces && landlockABI() == 0 {
		return fmt.Errorf("neither Landlock nor namespaces are available; add landlock to the kernel's lsm= list: %w", syscall.ENOSYS)
	}
	grants, err := grantFiles(pl)
	if err != nil {
		return err
	}
	// A core file would hold the guest's memory.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return os.NewSyscallError("setrlimit", err)
	}
	// Huge pages would round each of the VMM's buffers and stacks up to 2 MiB.
	if err := unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if err := restrictFiles(grants); err != nil {
		return err
	}
	if err := dropPrivileges(pl, grants); err != nil {
		return err
	}
	// A change of uid has cleared the death signal.
	if err := dieWithParent(); err != nil {
		return err
	}
	return restrictSyscalls(pl.Memory)
}

func dieWithParent() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0))
}
