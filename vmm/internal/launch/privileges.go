package launch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dropPrivileges gives up root, and the capabilities of a user namespace.
func dropPrivileges(pl plan, grants []grant) error {
	var keep uint32
	if pl.Isolation == ownUID {
		if err := becomeUser(pl.UID); err != nil {
			return err
		}
		// The files are not ours to chmod. In the jail and under Landlock this
		// capability opens nothing but the grants.
		if anyForbidden(grants) {
			keep = 1 << unix.CAP_DAC_OVERRIDE
		}
	}
	sets := [2]unix.CapUserData{{Effective: keep, Permitted: keep, Inheritable: keep}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	if keep == 0 {
		return nil
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_DAC_OVERRIDE, 0, 0))
}

// becomeUser hands the working folder to uid, and this thread too.
func becomeUser(uid int) error {
	entries, err := os.ReadDir(".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Lchown(entry.Name(), uid, uid); err != nil {
			return err
		}
	}
	if err := os.Lchown(".", uid, uid); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	id := uintptr(uid)
	for _, call := range [][4]uintptr{{unix.SYS_SETGROUPS}, {unix.SYS_SETRESGID, id, id, id}, {unix.SYS_SETRESUID, id, id, id}} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[2], call[3]); errno != 0 {
			return os.NewSyscallError("setuid", errno)
		}
	}
	return nil
}

// anyForbidden opens the grants, since a FUSE server need not heed a file's mode.
func anyForbidden(grants []grant) bool {
	for _, g := range grants {
		mode := unix.O_RDONLY
		if g.access == readWrite {
			mode = unix.O_RDWR
		}
		fd, err := unix.Open(g.path, mode|unix.O_CLOEXEC, 0)
		if err == nil {
			unix.Close(fd)
		} else if errors.Is(err, unix.EACCES) {
			return true
		}
	}
	return false
}
