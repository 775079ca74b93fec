package share

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/ninep"
)

func openShare(t *testing.T, workspace, dir string, readOnly bool) hostNode {
	share, err := Open(workspace, dir, readOnly)
	check(t, err)
	t.Cleanup(func() { share.Close() })
	return share.Root().(hostNode)
}

func child(t *testing.T, dir fs.Dir, name string) hostNode {
	node, _, err := dir.Lookup(t.Context(), name)
	check(t, err)
	return node.(hostNode)
}

func second[T any](_ T, err error) error { return err }

func TestShareWorksOver9P(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	near, far := net.Pipe()
	root := openShare(t, "", dir, false)
	go func() { _ = ninep.Serve(far, root, ninep.ServeOptions{}) }()
	client, err := ninep.NewClient(ctx, near)
	check(t, err)
	defer client.Close()
	guest := ninep.Root(func(context.Context) (*ninep.Client, func(), error) { return client, func() {}, nil })
	check(t, second(guest.Make(ctx, "d", fs.Spec{Mode: syscall.S_IFDIR | 0o755})))
	check(t, second(guest.Make(ctx, "l", fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: "d/f"})))
	f, handle, err := child(t, guest, "d").Create(ctx, "f", syscall.O_WRONLY, 0o644)
	check(t, err)
	check(t, second(handle.(fs.Writer).Write(ctx, []byte("text"), 0)))
	check(t, handle.Close())
	check(t, guest.Rename(ctx, "l", child(t, guest, "d"), "m"))
	check(t, second(guest.Link(ctx, "hard", f)))
	wantListing(t, dir, listing{"d": "/", "d/f": "text", "d/m": "-> d/f", "hard": "text"})
}

func TestReadOnlyShare(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	set(t, dir, "f", "text")
	root := openShare(t, "", dir, true)
	f := child(t, root, "f")
	handle, err := f.Open(ctx, syscall.O_RDONLY)
	check(t, err)
	defer handle.Close()
	if n, err := handle.Read(ctx, make([]byte, 9), 0); n != 4 || err != nil {
		t.Errorf("read %d bytes, %v", n, err)
	}
	_, _, created := root.Create(ctx, "new", syscall.O_RDONLY, 0o644)
	for what, err := range map[string]error{
		"create":       created,
		"open":         second(f.Open(ctx, syscall.O_RDWR)),
		"truncate":     second(f.Open(ctx, syscall.O_RDONLY|syscall.O_TRUNC)),
		"mkdir":        second(root.Make(ctx, "d", fs.Spec{Mode: syscall.S_IFDIR})),
		"link":         second(root.Link(ctx, "g", f)),
		"remove":       root.Remove(ctx, "f", false),
		"rename":       root.Rename(ctx, "f", root, "g"),
		"chmod":        f.SetAttr(ctx, fs.Change{Perm: new(uint32(0o777))}),
		"ftruncate":    handle.(fs.Changer).SetAttr(ctx, fs.Change{Size: new(int64(0))}),
		"set xattr":    f.SetXattr(ctx, "user.a", nil, 0),
		"remove xattr": f.RemoveXattr(ctx, "user.a"),
	} {
		wantKind(t, what, err, syscall.EROFS)
	}
	wantKind(t, "write", second(handle.(fs.Writer).Write(ctx, []byte("x"), 0)), syscall.EBADF)
	wantKind(t, "allocate", handle.(fs.Allocator).Allocate(ctx, 0, 0, 99), syscall.EBADF)
	writable := openShare(t, "", t.TempDir(), false)
	wantKind(t, "link from another share", second(writable.Link(ctx, "f", f)), syscall.EXDEV)
	wantListing(t, dir, listing{"f": "text"})
}

func TestNothingLeavesAShare(t *testing.T) {
	ctx, top := t.Context(), t.TempDir()
	set(t, top, "secret", "text")
	set(t, top, "share/up", "-> ..")
	set(t, top, "share/file", "-> ../secret")
	before := list(t, top)
	root := openShare(t, "", top+"/share", false)
	_, _, dotDot := root.Lookup(ctx, "..")
	_, _, behind := child(t, root, "up").Lookup(ctx, "secret")
	_, _, created := root.Create(ctx, "file", syscall.O_WRONLY|syscall.O_TRUNC, 0o644)
	for what, err := range map[string]error{
		"..": dotDot, "behind a link": behind, "create": created,
		"open":     second(child(t, root, "file").Open(ctx, syscall.O_RDONLY)),
		"truncate": child(t, root, "file").SetAttr(ctx, fs.Change{Size: new(int64(0))}),
		"rename":   root.Rename(ctx, "file", child(t, root, "up"), "moved"),
	} {
		if err == nil {
			t.Errorf("%s succeeded", what)
		}
	}
	wantListing(t, top, before)
}

func TestNothingPrivilegedIsPlantedInAShare(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	for _, name := range []string{"written", "cut"} {
		set(t, dir, name, "program")
		check(t, syscall.Chmod(dir+"/"+name, 0o6755))
	}
	root := openShare(t, "", dir, false)
	node, handle, err := root.Create(ctx, "new", syscall.O_WRONLY, 0o6755)
	check(t, err)
	privileged := fs.Change{Perm: new(uint32(0o6755)), UID: new(uint32(7)), GID: new(uint32(7))}
	check(t, handle.(fs.Changer).SetAttr(ctx, privileged))
	check(t, handle.Close())
	check(t, node.(fs.Changer).SetAttr(ctx, privileged))
	check(t, second(root.Make(ctx, "made", fs.Spec{Mode: syscall.S_IFREG | 0o6755})))
	handle, err = child(t, root, "written").Open(ctx, syscall.O_WRONLY)
	check(t, err)
	check(t, handle.Close())
	check(t, child(t, root, "cut").SetAttr(ctx, fs.Change{Size: new(int64(1))}))
	for _, name := range []string{"new", "made", "written", "cut"} {
		var st syscall.Stat_t
		if check(t, syscall.Stat(dir+"/"+name, &st)); st.Mode&0o7777 != 0o755 || int(st.Uid) != os.Geteuid() || st.Gid == 7 {
			t.Errorf("%s has mode %o and owner %d:%d", name, st.Mode, st.Uid, st.Gid)
		}
	}
	for _, kind := range []uint32{syscall.S_IFCHR, syscall.S_IFBLK, syscall.S_IFIFO, syscall.S_IFSOCK} {
		wantKind(t, "mknod", second(root.Make(ctx, "special", fs.Spec{Mode: kind | 0o666})), syscall.EPERM)
	}
	wantKind(t, "capability", node.(fs.XattrWriter).SetXattr(ctx, "security.capability", nil, 0), syscall.ENOTSUP)
}

func TestRelativeShare(t *testing.T) {
	top := t.TempDir()
	workspace := top + "/workspace"
	set(t, workspace, "file", "text")
	set(t, workspace, "up", "-> ..")
	set(t, workspace, "absolute", "-> "+top)
	set(t, workspace, "dangling", "-> ../new")
	set(t, workspace, "inside", "-> a")
	want := list(t, top)
	check(t, second(openShare(t, workspace, "a/b", false).Make(t.Context(), "made", fs.Spec{Mode: syscall.S_IFDIR | 0o755})))
	child(t, openShare(t, workspace, "./a/b/", true), "made")
	for _, dir := range []string{"..", "a/../../new", "up", "up/new", "absolute", "absolute/new", "dangling", "dangling/new", "inside", "inside/new"} {
		wantKind(t, dir, second(Open(workspace, dir, false)), syscall.EACCES)
	}
	wantKind(t, "a file", second(Open(workspace, "file", false)), syscall.ENOTDIR)
	wantKind(t, "no workspace", second(Open("", "a", false)), syscall.EINVAL)
	wantKind(t, "absent", second(Open(workspace, top+"/absent", false)), syscall.ENOENT)
	want["workspace/a"], want["workspace/a/b"], want["workspace/a/b/made"] = "/", "/", "/"
	wantListing(t, top, want)
}

func TestAFolderThatBecameALinkIsRefused(t *testing.T) {
	top := t.TempDir()
	set(t, top, "private/below/key", "text")
	set(t, top, "project/data", "-> ../private")
	for _, dir := range []string{top + "/project/data", top + "/project/data/below"} {
		wantKind(t, "share", second(Open("", dir, true)), syscall.EACCES)
		wantKind(t, "relative share", second(Open(dir, "new", true)), syscall.EACCES)
	}
	wantListing(t, top+"/private", listing{"below": "/", "below/key": "text"})
}
