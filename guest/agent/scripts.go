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

// scriptFiles keeps one emptied file for the next script, as making one is a
// tenth of what the agent does for a job.
type scriptFiles struct{ spare atomic.Pointer[string] }

func (s *scriptFiles) store(text []byte) (file string, err error) {
	if spare := s.spare.Swap(nil); spare != nil {
		if writeScript(*spare, text) == nil {
			return *spare, nil
		}
		removeScript(*spare)
	}
	file = scriptDir + "/" + strconv.FormatUint(uint64(rand.Uint32()), 36) + ".sh"
	if err = writeScript(file, text); errors.Is(err, unix.ENOENT) && os.MkdirAll(scriptDir, 0o755) == nil {
		err = writeScript(file, text)
	}
	if err != nil {
		removeScript(file)
	}
	return file, err
}

// retire is for a script that no process will read again.
func (s *scriptFiles) retire(file string) {
	if file == "" {
		return
	}
	var stat unix.Stat_t
	// The job may have put something else there, or linked to it.
	intact := unix.Lstat(file, &stat) == nil && stat.Mode == unix.S_IFREG|0o600 && stat.Nlink == 1
	if !intact || unix.Truncate(file, 0) != nil || !s.spare.CompareAndSwap(nil, &file) {
		removeScript(file)
	}
}

func writeScript(file string, text []byte) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Open(file, flags, 0o600)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	for len(text) > 0 {
		n, err := unix.Write(fd, text)
		if err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

func removeScript(file string) {
	if file != "" {
		_ = unix.Unlink(file) // the job may have removed it
	}
}
