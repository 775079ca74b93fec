package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/internal/hostdir"
	"harness/mountd/internal/ignore"
)

// A hostFolder reaches the files below one folder, never through a link or a mount point.
type hostFolder struct {
	path string
	top  *os.File
}

func openHostFolder(dir string) (*hostFolder, error) {
	top, err := hostdir.OpenPath(dir)
	if errors.Is(err, syscall.ENOENT) {
		err = fmt.Errorf("%w; put it back, or take the guest's work with diff --workspace -p", err)
	}
	return &hostFolder{dir, top}, err
}

func (h *hostFolder) close() { _ = h.top.Close() }

func (h *hostFolder) open(name string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Openat2(int(h.top.Fd()), name, &unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC),
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}

func (h *hostFolder) openFolder(name string) (*os.File, error) {
	return h.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// isAbsent reports whether an error means that there is no such path in the folder.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EXDEV)
}

// stat gives an absent path the mode 0.
func (h *hostFolder) stat(name string) (st unix.Stat_t, err error) {
	file, err := h.open(name, unix.O_PATH)
	if isAbsent(err) {
		return st, nil
	}
	if err != nil {
		return st, err
	}
	defer file.Close()
	return st, unix.Fstat(int(file.Fd()), &st)
}

func (h *hostFolder) has(name string) bool {
	st, _ := h.stat(name)
	return st.Mode != 0
}

func (h *hostFolder) list(name string) ([]string, error) {
	dir, err := h.openFolder(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// source reads what should be a file of v's kind.
func (h *hostFolder) source(name string, v version) source {
	return func(ctx context.Context) (fs.Handle, error) {
		// O_NONBLOCK keeps a FIFO that has taken the file's place from hanging the sync.
		flags := unix.O_RDONLY | unix.O_NONBLOCK
		if v.isLink() {
			flags = unix.O_PATH
		}
		file, err := h.open(name, flags)
		if isAbsent(err) {
			return nil, errChanged
		}
		if err != nil {
			return nil, err
		}
		var st unix.Stat_t
		if err := unix.Fstat(int(file.Fd()), &st); err != nil || st.Mode&syscall.S_IFMT != v.kind() {
			return nil, errors.Join(errChanged, err, file.Close())
		}
		if v.isRegular() {
			return fs.ReadHandle(file), nil
		}
		defer file.Close()
		target := make([]byte, syscall.PathMax)
		n, err := unix.Readlinkat(int(file.Fd()), "", target)
		if err != nil {
			return nil, err
		}
		return fromBytes(target[:n])(ctx)
	}
}

// version reads a path as it is now.
func (h *hostFolder) version(ctx context.Context, name string) (version, error) {
	st, err := h.stat(name)
	if err != nil {
		return version{}, err
	}
	v := shape(st.Mode, st.Size)
	return h.source(name, v).summed(ctx, v)
}

// ruleFile is an ignore.Reader.
func (h *hostFolder) ruleFile(name string) ([]byte, error) {
	st, err := h.stat(name)
	// git skips a .gitignore that is a link, so nobody relies on one.
	if st.Mode&syscall.S_IFMT == syscall.S_IFLNK && path.Base(name) == ignore.HarnessFile {
		return nil, about(name, fs.Errorf(syscall.EINVAL, "it is a link, which might lead to a file that a guest can change; make it a plain file"))
	}
	if err != nil || st.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return nil, about(name, err)
	}
	if st.Size > ignore.MaxFileSize {
		return nil, ignore.TooLarge(name)
	}
	file, err := h.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, about(name, err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, ignore.MaxFileSize))
}

// isGitFolder reports whether git would take a folder for a repository's own,
// whatever it is called.
func (h *hostFolder) isGitFolder(dir string) bool {
	return looksLikeGit(func(name string) bool { return h.has(path.Join(dir, name)) })
}

func looksLikeGit(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
