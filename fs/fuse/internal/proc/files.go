package proc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A File identifies one of the kernel's nodes on a FUSE mount.
type File struct {
	Ino        uint64 // st_ino, which other nodes may share
	Node       uint64
	Generation uint32 // tells one mount's nodes from another's
}

// A Hold is how firmly a process holds a file.
type Hold int

// The holds, weakest first.
const (
	NotHeld Hold = iota
	HeldUntilExec
	Held
)

// HeldBy looks for f among the descriptors of a process or thread.
func (f File) HeldBy(pid int) (Hold, error) {
	fds, err := names(fmt.Sprintf("/proc/%d/fdinfo", pid))
	if err != nil {
		return NotHeld, err
	}
	hold, ino := NotHeld, strconv.FormatUint(f.Ino, 10)
	for _, fd := range fds {
		info, err := read(fmt.Sprintf("/proc/%d/fdinfo/%s", pid, fd))
		if errors.Is(err, os.ErrPermission) {
			return NotHeld, err
		}
		// Before Linux 5.14 there is no ino line.
		shown := field(info, "ino")
		if err != nil || shown != ino && shown != "" || f.differsFrom(fmt.Sprintf("/proc/%d/fd/%s", pid, fd)) {
			continue
		}
		if flags, _ := strconv.ParseUint(field(info, "flags"), 8, 64); flags&unix.O_CLOEXEC == 0 {
			return Held, nil
		}
		hold = HeldUntilExec
	}
	return hold, nil
}

// differsFrom tells nodes of equal st_ino apart by their NFS handles, which the
// kernel makes of the node's ID and generation without asking the server.
func (f File) differsFrom(path string) bool {
	handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP)
	}
	var want []byte
	for _, word := range []uint32{uint32(f.Node >> 32), uint32(f.Node), f.Generation} {
		want = binary.NativeEndian.AppendUint32(want, word)
	}
	return string(handle.Bytes()) != string(want)
}

// LastPID returns the process ID that was given out most recently.
func LastPID() int {
	load, _ := read("/proc/loadavg")
	text := strings.TrimSpace(load)
	pid, _ := strconv.Atoi(text[strings.LastIndexByte(text, ' ')+1:])
	return pid
}

// StartedSince lists the processes that began after LastPID returned mark.
func StartedSince(mark int) []int {
	last := LastPID()
	if last == mark {
		return nil
	}
	entries, _ := names("/proc")
	var pids []int
	for _, name := range entries {
		if pid, err := strconv.Atoi(name); err == nil && between(mark, pid, last) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// between allows for process IDs that have wrapped round.
func between(after, pid, last int) bool {
	if after <= last {
		return after < pid && pid <= last
	}
	return after < pid || pid <= last
}

func names(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return f.Readdirnames(0)
}
