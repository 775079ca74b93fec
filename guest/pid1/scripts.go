package pid1

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const (
	scriptDir   = protocol.RunDir
	scriptFlags = unix.O_WRONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	scriptPerm  = 0o600
	maxSpare    = 4 << 10
)

// scriptFiles keeps one file for the next script to overwrite, as making and
// removing one is slow under emulation.
type scriptFiles struct{ spare atomic.Pointer[spareScript] }

// A script is the file that a job's shell reads, or empty for a job that has none.
type script string

// A spareScript is a script that has been run, open for the next.
type spareScript struct {
	script
	fd       int
	dev, ino uint64
}

func (s *scriptFiles) store(text []byte) (script, error) {
	if spare := s.spare.Swap(nil); spare != nil {
		if spare.overwrite(text) {
			return spare.script, nil
		}
		spare.remove()
	}
	file := scriptDir + "/" + strconv.FormatUint(uint64(rand.Uint32()), 36) + ".sh"
	fd, err := unix.Open(file, scriptFlags|unix.O_CREAT|unix.O_EXCL, scriptPerm)
	if errors.Is(err, unix.ENOENT) && os.MkdirAll(scriptDir, 0o755) == nil {
		fd, err = unix.Open(file, scriptFlags|unix.O_CREAT|unix.O_EXCL, scriptPerm)
	}
	if err != nil {
		return "", err
	}
	defer closeAll(fd)
	if err = writeAll(fd, text); err != nil {
		script(file).remove()
	}
	return script(file), err
}

// retire is for the script of a job that has no process left.
func (s *scriptFiles) retire(done script) {
	if done == "" || s.spare.Load() != nil {
		done.remove()
		return
	}
	fd, err := unix.Open(string(done), scriptFlags, 0)
	if err != nil {
		done.remove()
		return
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Size > maxSpare || !isOurs(&stat) || !isSoleUser(fd) ||
		!s.spare.CompareAndSwap(nil, &spareScript{done, fd, stat.Dev, stat.Ino}) {
		closeAll(fd)
		done.remove()
	}
}

// isOurs reports that no job has linked to the file, or changed its mode or owner.
func isOurs(file *unix.Stat_t) bool {
	return file.Mode == unix.S_IFREG|scriptPerm && file.Nlink == 1 && file.Uid == 0
}

// isSoleUser asks for a lease, which only a file that nobody else has open can get.
func isSoleUser(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err == nil
}

// overwrite closes the file. It refuses one that a job has tampered with.
func (s *spareScript) overwrite(text []byte) bool {
	defer closeAll(s.fd)
	var now unix.Stat_t
	intact := unix.Lstat(string(s.script), &now) == nil && now.Dev == s.dev && now.Ino == s.ino && isOurs(&now)
	size := int64(len(text))
	return intact && (now.Size <= size || unix.Ftruncate(s.fd, size) == nil) && writeAll(s.fd, text) == nil
}

func writeAll(fd int, text []byte) error {
	for len(text) > 0 {
		n, err := unix.Write(fd, text)
		if err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

func (s script) remove() {
	if s != "" {
		_ = unix.Unlink(string(s)) // the job may have removed it
	}
}
