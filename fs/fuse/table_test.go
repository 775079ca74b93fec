package fuse

import (
	"syscall"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"pgregory.net/rapid"

	"harness/fs"
)

func TestTableForgetsAllThatTheKernelDoes(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	attrs := rapid.SampledFrom([]fs.Attr{
		{Mode: syscall.S_IFDIR}, {Mode: syscall.S_IFDIR, Ino: 1},
		{Mode: syscall.S_IFREG, Ino: 1}, {Mode: syscall.S_IFREG, Ino: 2}, {Mode: syscall.S_IFREG, Caching: fs.Control},
	})
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(nil, fs.Attr{Mode: syscall.S_IFDIR})
		root := table.placeOf(gofuse.FUSE_ROOT_ID)
		var lookups []*inode
		folder := func(t *rapid.T) *place {
			folders := []*place{root}
			for _, n := range lookups {
				if n.place.attr.Type() == syscall.S_IFDIR {
					folders = append(folders, n.place)
				}
			}
			return folders[rapid.IntRange(0, len(folders)-1).Draw(t, "folder")]
		}
		t.Repeat(map[string]func(*rapid.T){
			"lookup": func(t *rapid.T) {
				lookups = append(lookups, table.remember(folder(t), names.Draw(t, "name"), view{attr: attrs.Draw(t, "attr")}, linkText{}))
			},
			"remove": func(t *rapid.T) { table.remove(folder(t), names.Draw(t, "name")) },
			"rename": func(t *rapid.T) {
				from, name, to := folder(t), names.Draw(t, "name"), folder(t)
				table.move(from, name, to, names.Draw(t, "new name"))
			},
			"forget": func(t *rapid.T) {
				if len(lookups) > 0 {
					i := rapid.IntRange(0, len(lookups)-1).Draw(t, "node")
					table.forget(lookups[i].id, 1)
					lookups = append(lookups[:i], lookups[i+1:]...)
				}
			},
			"": func(t *rapid.T) {
				for _, n := range lookups {
					for p := n.place; !p.gone && p != root; p = p.parent {
						if p.parent.gone || p.parent.children[p.name] != p || p.hash != hashName(p.parent.hash, p.name) {
							t.Fatalf("%s is not at its path", table.path(p))
						}
					}
				}
			},
		})
		for _, n := range lookups {
			table.forget(n.id, 1)
		}
		if len(table.inodes) != 1 || len(root.children) != 0 || root.users != 1 {
			t.Fatalf("left over: %d nodes, %d children, %d users", len(table.inodes), len(root.children), root.users)
		}
	})
}

func TestNumbersOfTwoJailsDiffer(t *testing.T) {
	table := newTable(nil, fs.Attr{Mode: syscall.S_IFDIR})
	root := table.placeOf(gofuse.FUSE_ROOT_ID)
	jail := view{attr: fs.Attr{Mode: syscall.S_IFDIR, Jail: true}}
	seen := map[uint64]bool{}
	for _, p := range []*place{root, table.remember(root, "a", jail, linkText{}).place, table.remember(root, "b", jail, linkText{}).place} {
		for _, ino := range []uint64{0, 1, 1<<32 - 1, 1 << 32, 1<<32 | 1, 2<<32 | 1, hashName(0, "a"), 1<<64 - 1} {
			number := table.number(p, ino)
			if seen[number] || int64(number) <= 0 {
				t.Errorf("inode %#x of %s is shown as %#x", ino, table.path(p), number)
			}
			seen[number] = true
		}
	}
}

func TestRootsFilesAreTheMounters(t *testing.T) {
	for _, c := range []struct {
		mounter  owner
		uid, gid uint32
		shown    gofuse.Owner
	}{
		{owner{1000, 100}, 0, 0, gofuse.Owner{Uid: 1000, Gid: 100}},
		{owner{1000, 100}, 33, 0, gofuse.Owner{Uid: 33, Gid: 100}},
		{owner{1000, 100}, 100, 1000, gofuse.Owner{Uid: 100, Gid: 1000}},
		{owner{1000, 100}, 1000, 100, gofuse.Owner{Uid: 1000, Gid: 100}},
		{owner{0, 100}, 0, 0, gofuse.Owner{}},
	} {
		shown := c.mounter.shown(fs.Attr{UID: c.uid, GID: c.gid})
		if uid, gid := c.mounter.stored(shown, fs.Attr{UID: c.uid, GID: c.gid}); shown != c.shown || uid != c.uid || gid != c.gid {
			t.Errorf("%v sees %d:%d as %v, and chown to that stores %d:%d", c.mounter, c.uid, c.gid, shown, uid, gid)
		}
	}
}
