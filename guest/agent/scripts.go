package agent

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const scriptDir = protocol.RunDir

// scriptFiles keeps one file for the next script to overwrite, as making and
// removing one is slow under emulation.
type scriptFiles struct{ spare atomic.Pointer[string] }

// A script is the file that a job's shell reads.
type script struct {
	file  string // empty for a job that has none
	short bool
}

func (s *scriptFiles) store(text []byte) (stored script, err error) {
	stored.short = len(text) <= 4<<10
	if spare := s.spare.Swap(nil); spare != nil {
		if stored.file = *spare; stored.write(text, true) == nil {
			return stored, nil
		}
		stored.remove()
	}
	stored.file = scriptDir + "/" + strconv.FormatUint(uint64(rand.Uint32()), 36) + ".sh"
	if err = stored.write(text, false); errors.Is(err, unix.ENOENT) && os.MkdirAll(scriptDir, 0o755) == nil {
		err = stored.write(text, false)
	}
	if err != nil {
		stored.remove()
	}
	return stored, err
}

// retire is for a script that no process will read again.
func (s *scriptFiles) retire(done script) {
	if !done.short || !s.spare.CompareAndSwap(nil, &done.file) {
		done.remove()
	}
}

func (s script) write(text []byte, used bool) error {
	flags := unix.O_WRONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	if !used {
		flags |= unix.O_CREAT | unix.O_EXCL
	}
	fd, err := unix.Open(s.file, flags, 0o600)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	if used {
		err = reclaim(fd, int64(len(text)))
	}
	for n := 0; err == nil && len(text) > 0; text = text[max(n, 0):] {
		n, err = unix.Write(fd, text)
	}
	return err
}

// reclaim cuts a used file to size. It refuses one that has been replaced,
// linked to or given away, or that some process still has open.
func reclaim(fd int, size int64) error {
	var old unix.Stat_t
	if err := unix.Fstat(fd, &old); err != nil || old.Mode != unix.S_IFREG|0o600 || old.Nlink != 1 || old.Uid != 0 {
		return unix.EEXIST
	}
	// Only a file's sole user gets this lease, which ends when it is closed.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); err != nil || old.Size <= size {
		return err
	}
	return unix.Ftruncate(fd, size)
}

func (s script) remove() {
	if s.file != "" {
		_ = unix.Unlink(s.file) // the job may have removed it
	}
}
