package mirror

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A hostWriter changes the host's folder. The user may go on working, so each
// name is checked again just before it is replaced or removed.
type hostWriter struct {
	*hostFolder
	room *room
	// naming lets one draft have a name at a time, for two system calls.
	naming *sync.Mutex
}

func (h hostWriter) write(ctx context.Context, w *write) error {
	dir, err := h.openFolder(path.Dir(w.Path))
	if isAbsent(err) {
		return errChanged
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	at, name := int(dir.Fd()), path.Base(w.Path)
	switch {
	case !w.To.exists():
		err = h.remove(ctx, at, name, w)
	case w.To.isFolder():
		err = h.makeFolder(at, name, w)
	case w.To.isLink():
		err = h.makeLink(ctx, at, name, w)
	default:
		err = h.makeFile(ctx, at, name, w)
	}
	if isAbsent(err) || errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) {
		return errChanged
	}
	return err
}

// expect reads the file, and returns a quick check that it has not changed since.
func (h hostWriter) expect(ctx context.Context, w *write) (still func() error, err error) {
	before, err := h.stat(w.Path)
	if err != nil {
		return nil, err
	}
	if now, err := h.version(ctx, w.Path); err != nil || now != w.From {
		return nil, cmp.Or(err, errChanged)
	}
	return func() error {
		now, err := h.stat(w.Path)
		if err != nil || now.Ino != before.Ino || now.Size != before.Size || now.Mtim != before.Mtim {
			return cmp.Or(err, errChanged)
		}
		return nil
	}, nil
}

func (h hostWriter) expectNow(ctx context.Context, w *write) error {
	still, err := h.expect(ctx, w)
	if err != nil {
		return err
	}
	return still()
}

func (h hostWriter) remove(ctx context.Context, dir int, name string, w *write) error {
	if err := h.expectNow(ctx, w); err != nil {
		return err
	}
	if w.From.isFolder() {
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir, name, 0)
}

func (h hostWriter) makeFolder(dir int, name string, w *write) error {
	if !w.From.exists() {
		if err := unix.Mkdirat(dir, name, w.To.perm()); err != nil {
			return err
		}
		adopt(dir, name, func(uid, gid int) error { return unix.Fchownat(dir, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW) }, w)
	}
	made, err := h.openFolder(w.Path)
	if err != nil {
		return err
	}
	defer made.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(made.Fd()), &st); err != nil || st.Mode&0o777 == w.To.perm() {
		return err
	}
	return unix.Fchmod(int(made.Fd()), st.Mode&0o7000|w.To.perm())
}

func (h hostWriter) makeLink(ctx context.Context, dir int, name string, w *write) error {
	target, err := w.content.bytes(ctx, w.To)
	if err != nil {
		return err
	}
	return h.place(ctx, dir, name, w, func(as string) error {
		if err := unix.Symlinkat(string(target), dir, as); err != nil {
			return err
		}
		adopt(dir, name, func(uid, gid int) error { return unix.Fchownat(dir, as, uid, gid, unix.AT_SYMLINK_NOFOLLOW) }, w)
		return nil
	})
}

// makeFile fills a file that has no name yet, so that a kill leaves nothing.
func (h hostWriter) makeFile(ctx context.Context, dir int, name string, w *write) error {
	fd, err := unix.Openat(dir, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	nameless := !errors.Is(err, unix.EOPNOTSUPP) // as on NFS, and folders shared with a desktop's VM
	if !nameless {
		fd, err = unix.Openat(dir, w.draft, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
		defer func() { _ = unix.Unlinkat(dir, w.draft, 0) }()
	}
	if err != nil {
		return err
	}
	file := rationedFile{os.NewFile(uintptr(fd), w.Path), h.room}
	defer file.Close()
	if err := file.fill(ctx, w.To, w.content); err != nil {
		return err
	}
	adopt(dir, name, file.Chown, w)
	if err := errors.Join(unix.Fchmod(fd, w.To.perm()), file.Sync()); err != nil {
		return err
	}
	if !nameless {
		return h.replace(ctx, dir, name, w)
	}
	return h.place(ctx, dir, name, w, func(as string) error {
		return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), dir, as, unix.AT_SYMLINK_FOLLOW)
	})
}

// place has link make a new name, or else a draft that replaces the old file.
func (h hostWriter) place(ctx context.Context, dir int, name string, w *write, link func(as string) error) error {
	if !w.From.exists() {
		return link(name)
	}
	// Reading a large file takes long, and the draft should not have a name meanwhile.
	still, err := h.expect(ctx, w)
	if err != nil {
		return err
	}
	h.naming.Lock()
	defer h.naming.Unlock()
	if err := still(); err != nil {
		return err
	}
	if err := link(w.draft); err != nil {
		return err
	}
	if err = unix.Renameat(dir, w.draft, dir, name); err != nil {
		_ = unix.Unlinkat(dir, w.draft, 0)
	}
	return err
}

// replace renames a draft that has had its name all along.
func (h hostWriter) replace(ctx context.Context, dir int, name string, w *write) error {
	if !w.From.exists() && h.has(w.Path) {
		return errChanged
	}
	if err := h.expectNow(ctx, w); err != nil {
		return err
	}
	return unix.Renameat(dir, w.draft, dir, name)
}

// adopt has root give a file to the owner of what it replaces, or else of the
// folder, who could not change it otherwise. Some filesystems have no owners.
func adopt(dir int, name string, chown func(uid, gid int) error, w *write) {
	if os.Geteuid() != 0 {
		return
	}
	if !w.From.exists() {
		name = "."
	}
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		_ = chown(int(st.Uid), int(st.Gid))
	}
}

// syncFolder makes the names in a folder durable. One that is gone has none.
func (h *hostFolder) syncFolder(name string) error {
	dir, err := h.openFolder(name)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	// Some network and FUSE filesystems cannot sync a folder.
	if isAbsent(err) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return about(name, err)
}

// removeDraft removes what a killed sync may have left in a folder.
func (h *hostFolder) removeDraft(dirName, draft string) {
	if dir, err := h.openFolder(dirName); err == nil {
		_ = unix.Unlinkat(int(dir.Fd()), draft, 0)
		_ = dir.Close()
	}
}
