package hostdir

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// OpenPath is Open for a caller that makes its own system calls below the folder.
func OpenPath(dir string) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ELOOP) {
		return nil, fs.Errorf(syscall.EACCES, "the host's folder %q is behind a link now, which a guest may have made; put the folder back", dir)
	}
	if err != nil {
		return nil, fs.Errorf(fs.Errno(err), "cannot use the host's folder %q: %w", dir, err)
	}
	return os.NewFile(uintptr(fd), dir), nil
}
