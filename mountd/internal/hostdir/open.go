package hostdir

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/local"
)

// Open follows no link anywhere in dir. A folder is opened again at each
// sync and restore, and by then a guest that can write above it, through a share
// or a sync, may have put a link to any other in its place.
func Open(dir string) (*local.Root, error) {
	folder, err := OpenPath(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return local.Open("/proc/self/fd/" + strconv.Itoa(int(folder.Fd())))
}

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
