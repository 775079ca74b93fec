package ninep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"harness/fs"
)

// A model does everything twice: through client, server and package local, and
// with system calls in a twin folder.
type model struct {
	ctx  context.Context
	tree Tree
	twin string
	open []openPair
}

type openPair struct {
	handle *handle
	file   *os.File
}

func TestTreeActsLikeSystemCalls(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	rapid.Check(t, func(r *rapid.T) {
		m := &model{ctx: r.Context(), tree: remote(r, t.TempDir()), twin: t.TempDir()}
		for _, dir := range []string{"a", "a/b"} {
			_, err := m.tree.at(path.Dir(dir)).Make(m.ctx, path.Base(dir), fs.Spec{Mode: syscall.S_IFDIR | 0o755})
			check(r, errors.Join(err, os.Mkdir(m.real(dir), 0o755)))
		}
		r.Repeat(map[string]func(*rapid.T){
			"create": m.create, "open": m.reopen, "close": m.close, "write": m.write, "resize": m.resize,
			"make": m.make, "link": m.link, "remove": m.remove, "rename": m.rename,
			"change": m.change, "xattr": m.xattr,
			"": func(r *rapid.T) { m.compare(r, ".") },
		})
		for _, pair := range m.open {
			check(r, pair.file.Close())
		}
	})
}

func (m *model) real(name string) string { return path.Join(m.twin, name) }

func drawPath(r *rapid.T) string {
	dir := rapid.SampledFrom([]string{".", ".", "a", "a/b", "c"}).Draw(r, "dir")
	return path.Join(dir, rapid.SampledFrom([]string{"a", "b", "c", "odd \n\xff"}).Draw(r, "name"))
}

func (m *model) drawEntry(r *rapid.T) (dir Tree, name, real string) {
	drawn := drawPath(r)
	// System calls follow links on the way, and nodes never do.
	for above := path.Dir(drawn); above != "."; above = path.Dir(above) {
		if _, err := os.Readlink(m.real(above)); err == nil {
			r.Skip("below a link")
		}
	}
	return m.tree.at(path.Dir(drawn)), path.Base(drawn), m.real(drawn)
}

func (m *model) drawOpen(r *rapid.T) int {
	if len(m.open) == 0 {
		r.Skip("nothing is open")
	}
	return rapid.IntRange(0, len(m.open)-1).Draw(r, "handle")
}

func agree(r *rapid.T, got, want error) bool {
	r.Helper()
	if fs.Errno(got) != fs.Errno(want) {
		r.Fatalf("got %v, but the system call gave %v", got, want)
	}
	return got == nil
}

func drawFlags(r *rapid.T, real string) int {
	if info, err := os.Lstat(real); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		r.Skip("the system call would open the FIFO")
	}
	return syscall.O_RDWR | rapid.SampledFrom([]int{0, syscall.O_APPEND, syscall.O_TRUNC}).Draw(r, "flags")
}

func (m *model) keep(r *rapid.T, opened fs.Handle, err error, real string, flags int, perm uint32) {
	fd, want := unix.Open(real, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, perm)
	if agree(r, err, want) {
		m.open = append(m.open, openPair{opened.(*handle), os.NewFile(uintptr(fd), real)})
	}
}

func drawPerm(r *rapid.T) uint32 { return 0o700 | rapid.Uint32Range(0, 0o7777).Draw(r, "perm") }

func (m *model) create(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	flags := drawFlags(r, real) | rapid.SampledFrom([]int{0, syscall.O_EXCL}).Draw(r, "exclusive")
	perm := drawPerm(r)
	_, opened, err := dir.Create(m.ctx, name, flags, perm)
	m.keep(r, opened, err, real, flags|syscall.O_CREAT, perm)
}

func (m *model) reopen(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	flags := drawFlags(r, real)
	opened, err := dir.at(name).Open(m.ctx, flags)
	m.keep(r, opened, err, real, flags, 0)
}

func (m *model) close(r *rapid.T) {
	i := m.drawOpen(r)
	check(r, errors.Join(m.open[i].handle.Close(), m.open[i].file.Close()))
	m.open = slices.Delete(m.open, i, i+1)
}

func (m *model) write(r *rapid.T) {
	pair := m.open[m.drawOpen(r)]
	data, off := rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(r, "data"), rapid.Int64Range(0, 20_000).Draw(r, "offset")
	_, err := pair.handle.Write(m.ctx, data, off)
	_, want := unix.Pwrite(int(pair.file.Fd()), data, off)
	agree(r, err, want)
}

func (m *model) resize(r *rapid.T) {
	pair, size := m.open[m.drawOpen(r)], rapid.Int64Range(0, 20_000).Draw(r, "size")
	agree(r, pair.handle.SetAttr(m.ctx, fs.Change{Size: &size}), pair.file.Truncate(size))
}

func (m *model) make(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	kind := rapid.SampledFrom([]uint32{syscall.S_IFDIR, syscall.S_IFLNK, syscall.S_IFIFO, syscall.S_IFREG}).Draw(r, "type")
	spec := fs.Spec{Mode: kind | drawPerm(r)}
	var want error
	switch kind {
	case syscall.S_IFDIR:
		want = unix.Mkdir(real, spec.Mode)
	case syscall.S_IFLNK:
		spec.Target = drawPath(r)
		want = unix.Symlink(spec.Target, real)
	default:
		want = unix.Mknod(real, spec.Mode, 0)
	}
	_, err := dir.Make(m.ctx, name, spec)
	agree(r, err, want)
}

// agreeOnTwo is agree for a call with two paths, which may both be at fault.
func agreeOnTwo(r *rapid.T, got, want error) {
	r.Helper()
	unreachable := func(err error) bool { return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) }
	if !unreachable(got) || !unreachable(want) {
		agree(r, got, want)
	}
}

func (m *model) link(r *rapid.T) {
	oldDir, oldName, oldReal := m.drawEntry(r)
	dir, name, real := m.drawEntry(r)
	_, err := dir.Link(m.ctx, name, oldDir.at(oldName))
	agreeOnTwo(r, err, unix.Link(oldReal, real))
}

func (m *model) rename(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	newDir, newName, newReal := m.drawEntry(r)
	agreeOnTwo(r, dir.Rename(m.ctx, name, newDir, newName), unix.Rename(real, newReal))
}

func (m *model) remove(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	if rapid.Bool().Draw(r, "folder") {
		agree(r, dir.Remove(m.ctx, name, true), unix.Rmdir(real))
	} else {
		agree(r, dir.Remove(m.ctx, name, false), unix.Unlink(real))
	}
}

func (m *model) change(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	node := dir.at(name)
	mtime := time.Unix(rapid.Int64Range(-1e9, 4e9).Draw(r, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(r, "nanoseconds"))
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: mtime.Unix(), Nsec: int64(mtime.Nanosecond())}}
	if !agree(r, node.SetAttr(m.ctx, fs.Change{Mtime: &mtime}), unix.UtimesNanoAt(unix.AT_FDCWD, real, times, unix.AT_SYMLINK_NOFOLLOW)) {
		return
	}
	attr, err := node.Stat(m.ctx)
	check(r, err)
	if !attr.Mtime.Equal(mtime) {
		r.Fatalf("mtime is %v, want %v", attr.Mtime, mtime)
	}
	uid, gid := rapid.Uint32Range(0, 2).Draw(r, "uid"), rapid.Uint32Range(0, 2).Draw(r, "gid")
	agree(r, node.SetAttr(m.ctx, fs.Change{UID: &uid, GID: &gid}), unix.Lchown(real, int(uid), int(gid)))
	if attr.Type() != syscall.S_IFLNK {
		perm, size := drawPerm(r), rapid.Int64Range(0, 100).Draw(r, "size")
		agree(r, node.SetAttr(m.ctx, fs.Change{Perm: &perm}), unix.Chmod(real, perm))
		agree(r, node.SetAttr(m.ctx, fs.Change{Size: &size}), unix.Truncate(real, size))
	}
}

func (m *model) xattr(r *rapid.T) {
	dir, name, real := m.drawEntry(r)
	node, key := dir.at(name), rapid.SampledFrom([]string{"user.x", "user.y"}).Draw(r, "key")
	if rapid.Bool().Draw(r, "remove") {
		agree(r, node.RemoveXattr(m.ctx, key), unix.Lremovexattr(real, key))
	} else {
		value, flags := rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(r, "value"), rapid.IntRange(0, 2).Draw(r, "flags")
		err, want := node.SetXattr(m.ctx, key, value, flags), unix.Lsetxattr(real, key, value, flags)
		if !errors.Is(want, syscall.EPERM) || err == nil { // a link or a FIFO may also say ENODATA
			agree(r, err, want)
		}
	}
	want := make([]byte, 16)
	n, wantErr := unix.Lgetxattr(real, key, want)
	if got, err := node.GetXattr(m.ctx, key); agree(r, err, wantErr) && !bytes.Equal(got, want[:n]) {
		r.Fatalf("%s is %q, want %q", key, got, want[:n])
	}
}

func sameAttr(r *rapid.T, name string, attr fs.Attr, info os.FileInfo) {
	st := info.Sys().(*syscall.Stat_t)
	const format = "mode %o owner %d:%d links %d size %d"
	got := fmt.Sprintf(format, attr.Mode, attr.UID, attr.GID, attr.Nlink, attr.Size)
	if want := fmt.Sprintf(format, st.Mode, st.Uid, st.Gid, st.Nlink, st.Size); got != want {
		r.Fatalf("%q has %s, want %s", name, got, want)
	}
}

// compare checks the whole tree and all open files. Coming after every step, it
// also fills the cache that the next step must keep true.
func (m *model) compare(r *rapid.T, dir string) {
	entries, err := m.tree.at(dir).List(m.ctx)
	check(r, err)
	slices.SortFunc(entries, func(a, b fs.Entry) int { return strings.Compare(a.Name, b.Name) })
	want, err := os.ReadDir(m.real(dir))
	check(r, err)
	if !slices.EqualFunc(entries, want, func(a fs.Entry, b os.DirEntry) bool { return a.Name == b.Name() }) {
		r.Fatalf("%q lists %v, want %v", dir, entries, want)
	}
	if _, _, err := m.tree.at(dir).Lookup(m.ctx, "c"); err != nil {
		_, want := os.Lstat(m.real(dir + "/c"))
		agree(r, err, want)
	}
	for _, entry := range entries {
		m.compareEntry(r, path.Join(dir, entry.Name), entry)
	}
	if dir == "." {
		for _, pair := range m.open {
			m.compareOpen(r, pair)
		}
	}
}

func (m *model) compareEntry(r *rapid.T, name string, entry fs.Entry) {
	attr, err := m.tree.at(name).Stat(m.ctx)
	check(r, err)
	info, err := os.Lstat(m.real(name))
	check(r, err)
	sameAttr(r, name, attr, info)
	if entry.Type != attr.Type() || entry.Ino != attr.Ino {
		r.Fatalf("%q is listed as %+v, but is %+v", name, entry, attr)
	}
	switch attr.Type() {
	case syscall.S_IFDIR:
		m.compare(r, name)
	case syscall.S_IFLNK:
		target, err := m.tree.at(name).Readlink(m.ctx)
		if want, wantErr := os.Readlink(m.real(name)); agree(r, err, wantErr) && target != want {
			r.Fatalf("%q leads to %q, want %q", name, target, want)
		}
	}
}

func (m *model) compareOpen(r *rapid.T, pair openPair) {
	attr, err := pair.handle.Stat(m.ctx)
	check(r, err)
	info, err := pair.file.Stat()
	check(r, err)
	sameAttr(r, pair.file.Name(), attr, info)
	got := make([]byte, info.Size()+1)
	n, err := pair.handle.Read(m.ctx, got, 0)
	check(r, err)
	want, err := io.ReadAll(io.NewSectionReader(pair.file, 0, info.Size()))
	check(r, err)
	if !bytes.Equal(got[:n], want) {
		r.Fatalf("the content of %q differs", pair.file.Name())
	}
}
