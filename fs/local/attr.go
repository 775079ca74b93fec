package local

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

const permBits = 0o7777

func stat(fd int) (fs.Attr, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return fs.Attr{}, err
	}
	return fs.Attr{
		Mode: st.Mode, Ino: st.Ino, Size: st.Size, Blocks: st.Blocks,
		Nlink: uint32(st.Nlink), UID: st.Uid, GID: st.Gid, Rdev: st.Rdev,
		Atime: time.Unix(st.Atim.Unix()), Mtime: time.Unix(st.Mtim.Unix()), Ctime: time.Unix(st.Ctim.Unix()),
	}, nil
}

// setAttr applies the change in an order in which no step undoes another: a new
// owner or size clears the set-ID bits, and a new size moves the times.
func setAttr(fd int, change fs.Change) error {
	if change.UID != nil || change.GID != nil {
		if err := unix.Fchownat(fd, "", ownerID(change.UID), ownerID(change.GID), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if change.Size != nil {
		if err := unix.Truncate(procPath(fd), *change.Size); err != nil {
			return err
		}
	}
	if change.Perm != nil {
		if err := chmod(fd, *change.Perm); err != nil {
			return err
		}
	}
	if change.Atime == nil && change.Mtime == nil {
		return nil
	}
	times := []unix.Timespec{timespec(change.Atime), timespec(change.Mtime)}
	return unix.UtimesNanoAt(unix.AT_FDCWD, procPath(fd), times, 0)
}

func chmod(fd int, perm uint32) error {
	attr, err := stat(fd)
	if err != nil {
		return err
	}
	if attr.Type() == unix.S_IFLNK { // kernels before 6.6 half allow it
		return syscall.EOPNOTSUPP
	}
	return unix.Chmod(procPath(fd), perm&permBits)
}

// undoUmask gives a new file the permissions that the umask took from it, and
// keeps the set-group-ID bit that a folder inherits.
func undoUmask(fd int, perm uint32) error {
	attr, err := stat(fd)
	if missing := perm & 0o777 &^ attr.Mode; err == nil && missing != 0 {
		return chmod(fd, attr.Mode|missing)
	}
	return err
}

func ownerID(id *uint32) int {
	if id == nil {
		return -1
	}
	return int(*id)
}

func timespec(t *time.Time) unix.Timespec {
	if t == nil {
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	return unix.Timespec{Sec: t.Unix(), Nsec: int64(t.Nanosecond())}
}
