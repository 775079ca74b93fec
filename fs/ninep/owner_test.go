package ninep

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/local"
)

func TestWhatIsMadeIsTheOwners(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	ctx, dir := t.Context(), t.TempDir()
	disk, err := local.Open(dir)
	check(t, err)
	defer disk.Close()
	conn, _ := serve(t, disk, ServeOptions{})
	client := connect(t, conn)
	root := Root(func(context.Context) (*Client, func(), error) { return client, func() {}, nil })
	owned := root.WithOwner(func(context.Context) (uint32, uint32, error) { return 12, 34, nil })

	check(t, os.WriteFile(filepath.Join(dir, "old"), nil, 0o644))
	folder, err := owned.Make(ctx, "folder", fs.Spec{Mode: syscall.S_IFDIR | 0o755})
	check(t, err)
	_, err = folder.(Tree).Make(ctx, "link", fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: "../old"})
	check(t, err)
	for _, name := range []string{"old", "new"} {
		_, opened, err := owned.Create(ctx, name, syscall.O_WRONLY|syscall.O_CREAT, 0o4755)
		check(t, err)
		check(t, opened.Close())
	}
	for name, want := range map[string][3]uint32{"old": {0, 0, 0o644}, "new": {12, 34, 0o4755}, "folder": {12, 34, 0o755}, "folder/link": {12, 34, 0o777}} {
		var stat syscall.Stat_t
		check(t, syscall.Lstat(filepath.Join(dir, name), &stat))
		if got := [3]uint32{stat.Uid, stat.Gid, stat.Mode & 0o7777}; got != want {
			t.Errorf("%s has owner, group and mode %v, want %v", name, got, want)
		}
	}

	unknown := root.WithOwner(func(context.Context) (uint32, uint32, error) { return 0, 0, syscall.EINVAL })
	_, _, err = unknown.Create(ctx, "nobody's", syscall.O_WRONLY|syscall.O_CREAT, 0o644)
	wantKind(t, "a file for an unknown owner", err, syscall.EINVAL)
	_, _, err = root.Lookup(ctx, "nobody's")
	wantKind(t, "what that left", err, syscall.ENOENT)
}
