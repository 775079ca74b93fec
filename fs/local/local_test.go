package local

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// The model test in package ninep compares every ordinary call with its system
// call. These tests cover where the two are meant to differ.

type everything interface {
	fs.Dir
	fs.File
	fs.Link
	fs.Creator
	fs.Maker
	fs.Remover
	fs.Renamer
	fs.Linker
	fs.Changer
	fs.XattrReader
	fs.XattrWriter
	fs.Volume
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, what string, err error, kind syscall.Errno) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func open(t *testing.T, dir string) everything {
	root, err := Open(dir)
	check(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func mustMake(t *testing.T, dir everything, name string, spec fs.Spec) everything {
	t.Helper()
	made, err := dir.Make(t.Context(), name, spec)
	check(t, err)
	return made.(everything)
}

func TestLinksAreNeverFollowed(t *testing.T) {
	ctx, dir, outside := t.Context(), t.TempDir(), t.TempDir()
	secret := filepath.Join(outside, "secret")
	check(t, os.WriteFile(secret, []byte("secret"), 0o600))
	root := open(t, dir)

	link := mustMake(t, root, "link", fs.Spec{Mode: unix.S_IFLNK, Target: secret})
	_, err := link.Open(ctx, unix.O_RDWR|unix.O_TRUNC)
	wantKind(t, "open", err, syscall.ELOOP)
	_, _, err = root.Create(ctx, "link", unix.O_RDWR|unix.O_TRUNC, 0o644)
	wantKind(t, "create", err, syscall.ELOOP)
	wantKind(t, "chmod", link.SetAttr(ctx, fs.Change{Perm: new(uint32(0o777))}), syscall.EOPNOTSUPP)
	wantKind(t, "truncate", link.SetAttr(ctx, fs.Change{Size: new(int64)}), syscall.EINVAL)
	wantKind(t, "setxattr", link.SetXattr(ctx, "user.x", nil, 0), syscall.EPERM)
	_, err = root.Link(ctx, "twin", link)
	check(t, err)

	// A folder that becomes a link after it was looked up.
	sub := mustMake(t, root, "sub", fs.Spec{Mode: unix.S_IFDIR | 0o755})
	check(t, errors.Join(os.Remove(filepath.Join(dir, "sub")), os.Symlink(outside, filepath.Join(dir, "sub"))))
	_, _, err = sub.Lookup(ctx, "secret")
	wantKind(t, "lookup", err, syscall.ELOOP)
	_, err = sub.List(ctx)
	wantKind(t, "list", err, syscall.ENOTDIR)
	wantKind(t, "remove", sub.Remove(ctx, "secret", false), syscall.ENOTDIR)
	_, _, err = root.Lookup(ctx, "..")
	wantKind(t, "climbing", err, syscall.EINVAL)
	wantKind(t, "moving out", root.Rename(ctx, "link", open(t, outside), "link"), syscall.EXDEV)

	var st unix.Stat_t
	check(t, unix.Stat(secret, &st))
	if st.Mode&permBits != 0o600 || st.Size != 6 || st.Nlink != 1 {
		t.Errorf("the file outside has changed: %+v", st)
	}
}

func TestMountsAreNotCrossed(t *testing.T) {
	_, _, err := open(t, "/").Lookup(t.Context(), "proc")
	wantKind(t, "/proc", err, syscall.EXDEV)
}

func TestSpecialFilesAreNotOpened(t *testing.T) {
	root := open(t, t.TempDir())
	for name, mode := range map[string]uint32{"fifo": unix.S_IFIFO, "socket": unix.S_IFSOCK, "device": unix.S_IFCHR} {
		// Anyone may make device 0:0.
		_, err := mustMake(t, root, name, fs.Spec{Mode: mode | 0o600}).Open(t.Context(), unix.O_RDONLY)
		wantKind(t, "opening a "+name, err, syscall.ENXIO)
		_, _, err = root.Create(t.Context(), name, unix.O_RDWR, 0o600)
		wantKind(t, "creating over a "+name, err, syscall.ENXIO)
	}
}

func TestTheUmaskHasNoEffect(t *testing.T) {
	root := open(t, t.TempDir())
	defer unix.Umask(unix.Umask(0o077))
	check(t, root.SetAttr(t.Context(), fs.Change{Perm: new(uint32(unix.S_ISGID | 0o700))}))
	file, opened, err := root.Create(t.Context(), "file", unix.O_WRONLY, 0o4766)
	check(t, err)
	check(t, opened.Close())
	for node, want := range map[fs.Node]uint32{
		file: 0o4766,
		mustMake(t, root, "fifo", fs.Spec{Mode: unix.S_IFIFO | 0o666}): 0o666,
		mustMake(t, root, "dir", fs.Spec{Mode: unix.S_IFDIR | 0o1777}): unix.S_ISGID | 0o1777,
	} {
		if attr, err := node.Stat(t.Context()); err != nil || attr.Mode&permBits != want {
			t.Errorf("mode %o, %v; want %o", attr.Mode, err, want)
		}
	}
}

func TestASparseFileWithoutAName(t *testing.T) {
	const far = 1 << 32
	ctx, root := t.Context(), open(t, t.TempDir())
	_, opened, err := root.Create(ctx, "file", unix.O_RDWR, 0o600)
	check(t, err)
	file := opened.(*handle)
	check(t, root.Remove(ctx, "file", false))
	_, err = file.Write(ctx, []byte("end"), far)
	check(t, errors.Join(err, file.Allocate(ctx, 0, far, 10), file.SetAttr(ctx, fs.Change{Perm: new(uint32(0o400))})))
	attr, err := file.Stat(ctx)
	if err != nil || attr.Size != far+10 || attr.Blocks > 1000 || attr.Nlink != 0 || attr.Mode != unix.S_IFREG|0o400 {
		t.Errorf("it has %+v, %v", attr, err)
	}
	got := make([]byte, 5)
	if _, err := file.Read(ctx, got, far-1); err != nil || string(got) != "\x00end\x00" {
		t.Errorf("read %q, %v", got, err)
	}
	check(t, file.Close())
}

func TestATreeDeeperThanAPath(t *testing.T) {
	dir, name := open(t, t.TempDir()), strings.Repeat("n", 255)
	for range 3 * unix.PathMax / len(name) {
		dir = mustMake(t, dir, name, fs.Spec{Mode: unix.S_IFDIR | 0o755})
	}
	link := mustMake(t, dir, "link", fs.Spec{Mode: unix.S_IFLNK, Target: "deep"})
	if target, err := link.Readlink(t.Context()); target != "deep" {
		t.Errorf("read %q, %v", target, err)
	}
}

func TestAClosedRootIsStale(t *testing.T) {
	root, err := Open(t.TempDir())
	check(t, err)
	check(t, root.Close())
	_, err = root.Stat(t.Context())
	wantKind(t, "stat", err, syscall.ESTALE)
}
